"""Causal trees: the model, its propagation, its normal form and its outline."""
