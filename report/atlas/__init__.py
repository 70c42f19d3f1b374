"""The atlas of every item: its tiles, and the site that serves them."""
