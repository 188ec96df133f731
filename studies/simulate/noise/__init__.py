"""`learnwindow simulate --noise`: the Monte Carlo on samples of a user's own noise."""
