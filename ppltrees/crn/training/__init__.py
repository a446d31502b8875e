"""Recipes, batches, checkpoints and the training loop."""
