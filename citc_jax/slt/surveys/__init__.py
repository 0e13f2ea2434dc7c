"""Estimates over many things at once: settings, parts, checkpoints and examples."""
