"""Figures and reports, from saved results alone."""
