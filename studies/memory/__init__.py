"""`learnwindow study memory`."""
