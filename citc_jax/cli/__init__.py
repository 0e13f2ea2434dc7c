"""The `citc` command: flags and dispatch."""
