"""How a user's model and batches are called, checked, unrolled and left as they were found."""
