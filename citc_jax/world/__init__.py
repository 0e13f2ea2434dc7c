"""Worlds, and the exact regret and phases of a policy table."""
