"""Reading and encoding tables, and fitting networks to them."""
