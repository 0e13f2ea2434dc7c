"""The speed table of `citc bench`."""
