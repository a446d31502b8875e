"""Learners for boxes in which an input feeds several gates."""
