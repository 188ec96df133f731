"""Compiled forward and backward passes of the built-in cells. `cells` calls them, never the reverse."""
