"""The plots of an audit's result."""
