"""Learning a tree from a black box that returns exact probabilities."""
