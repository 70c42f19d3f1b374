"""What the data says: suspect items, real and false gaps, drift, and which space suits the labels."""
