"""Singular learning theory for any pytree and any loss. Knows no gridworld."""
