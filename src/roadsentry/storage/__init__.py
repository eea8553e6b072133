"""Where a workspace keeps things, and what it has stored. The commands are in `workspace`."""
