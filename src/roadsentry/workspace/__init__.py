"""A workspace: its files, and the commands that change it."""
