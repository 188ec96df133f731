"""Estimates of a sample's tail index, and whether it is stable at all."""
