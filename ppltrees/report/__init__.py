"""One HTML file for any model or result."""
