"""The CRN paper's networks, and the Bayes limit of its task."""
