"""The model of an outcome: trees, a remainder beside them and noise, and the trials that it is fitted to."""
