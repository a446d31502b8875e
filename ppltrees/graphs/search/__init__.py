"""The posterior over graphs, from any family score: the exact sum, and MCMC."""
