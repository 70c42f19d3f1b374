"""What was asked: the study, its variants and its choices of methods."""
