"""The audit's passes through the model, in torch."""
