"""From a file to items. A known format has its own reader; the layout of a text table is inferred."""
