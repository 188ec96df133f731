"""`learnwindow audit`: a user's model and data, from their files."""
