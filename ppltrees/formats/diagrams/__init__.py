"""Graphs without their mechanisms: DOT, dagitty and lists of edges."""
