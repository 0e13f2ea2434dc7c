"""From models and functions as users hold them to plain arrays and fixed programs."""
