"""Methods that compare two softmax distributions of neighbours."""
