"""Files of items that are not plain text. `tables` makes rows of what these read."""
