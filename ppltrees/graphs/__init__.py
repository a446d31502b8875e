"""Learning a posterior over causal graphs from a table."""
