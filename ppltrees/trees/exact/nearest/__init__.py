"""The nearest tree to a box that no other learner has matched."""
