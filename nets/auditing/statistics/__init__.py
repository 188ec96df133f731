"""From the `measurements` of a model's gradients to windows, in numpy. Nothing here imports torch."""
