"""`learnwindow study parity`."""
