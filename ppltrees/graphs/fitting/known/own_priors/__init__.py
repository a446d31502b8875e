"""Priors that the user writes in Pyro, run by NUTS or SVI."""
