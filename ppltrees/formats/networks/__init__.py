"""Other programs' files of Bayesian networks."""
