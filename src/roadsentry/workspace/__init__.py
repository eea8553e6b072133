"""Laying out a workspace, adding to it, and running its stages through DVC and Prefect."""
