"""Figures and the HTML report, drawn from the store alone."""
