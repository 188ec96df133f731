"""`learnwindow run`: train gated nets over a grid of settings, and audit each."""
