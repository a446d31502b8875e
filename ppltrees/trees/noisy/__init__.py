"""Bayesian trees from trials that pass or fail at random."""
