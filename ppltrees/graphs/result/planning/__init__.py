"""Choosing the next interventions: what each would test, how fast, and how to share the rows among them."""
