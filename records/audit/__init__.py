"""An audit's result, and what is read off it."""
