"""The posterior over graphs, with its answers and checks."""
