"""From a source to a bank."""
