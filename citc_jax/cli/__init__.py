"""The `citc` command. Heavy modules are imported late, so that `--help` is instant."""
