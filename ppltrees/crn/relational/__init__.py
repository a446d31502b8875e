"""The relational network for real tables, and the statistics that it reads."""
