"""rankfit, which maximises the area under R_NX."""
