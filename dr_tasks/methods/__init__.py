"""The record of a method, the registry, recipes, and users' own code."""

ENTRY_POINTS = "nearfar.methods"  # the group through which packages add methods
