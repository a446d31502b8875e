"""`fit`: a posterior over the mechanisms of a graph that is known."""
