"""Speed only: ways to compute the same numbers sooner. A reader of the science can skip it."""
