"""Detectors, and Monte Carlo counts of their errors."""
