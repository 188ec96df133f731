"""`learnwindow study paper`."""
