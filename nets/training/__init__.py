"""The training loop, with its batches, losses, optimizers, checkpoints and synthetic task."""
