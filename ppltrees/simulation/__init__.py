"""Random models, designs of experiments, and episodes."""
