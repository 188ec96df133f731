"""`learnwindow study retrieval`."""
