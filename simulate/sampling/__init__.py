"""Stable draws, in compiled loops."""
