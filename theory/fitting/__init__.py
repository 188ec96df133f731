"""Which law of decay a measured envelope follows."""
