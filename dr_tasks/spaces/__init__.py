"""Items and the distances between them."""
