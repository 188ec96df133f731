"""`learnwindow lookback`: from a file of series to the input length to use."""
