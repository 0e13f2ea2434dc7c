"""The gridworld, and the exact regret and phases of a policy table."""
