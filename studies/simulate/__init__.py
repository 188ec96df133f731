"""`learnwindow simulate`: the theory's thresholds and windows, checked by Monte Carlo."""
