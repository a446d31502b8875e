"""A tree read as logic: its gates' names, its decision diagram, and its cut sets."""
