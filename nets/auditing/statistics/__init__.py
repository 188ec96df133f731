"""From the gradients that were measured to windows, in numpy."""
