"""From settings and saved runs to the live objects that jitted code takes."""
