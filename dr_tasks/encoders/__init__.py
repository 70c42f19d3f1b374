"""How items become vectors."""
