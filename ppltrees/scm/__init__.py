"""What a causal model is: networks, trees, their Pyro programs and exact queries."""
