"""The record of a method, the registry, recipes, and users' own code."""
