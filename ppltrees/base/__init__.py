"""Errors, seeds, progress events, self-describing results and atomic storage."""
