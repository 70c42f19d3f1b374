"""Readers of values for pairs of items: matrices and graphs."""
