"""`learnwindow tail`: the tail index of a file's sample."""
