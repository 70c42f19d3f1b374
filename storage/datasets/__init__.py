"""Sources that have a name: public data sets and generated ones."""
