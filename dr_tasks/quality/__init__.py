"""What a map keeps and loses."""
