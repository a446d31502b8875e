"""The evidence for a variable's parents, with a file for each kind of mechanism."""
