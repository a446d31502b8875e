"""Exact answers: variable elimination, and pgmpy as the oracle."""
