"""A variable's distribution given its parents, with a file for each kind."""
