"""Learning a hidden causal tree by experiment."""
