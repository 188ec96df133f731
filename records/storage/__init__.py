"""Output folders and the files in them."""
