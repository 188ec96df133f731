"""Envelopes f(ℓ): the built-in formulas, and the tables and functions that users bring."""
