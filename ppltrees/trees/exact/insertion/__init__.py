"""The insertion learner: keep a tree that is exact on the inputs placed so far, and place the others one at a time."""
