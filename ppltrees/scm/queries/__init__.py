"""Questions put to a model or a posterior: exact by variable elimination where they can be, and else sampled."""
