"""UMAP: by umap-learn, or by tiles."""
