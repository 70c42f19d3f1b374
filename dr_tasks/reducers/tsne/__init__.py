"""t-SNE, dense and sparse."""
