"""Methods that fit a model of the data: networks, curves and lattices."""
