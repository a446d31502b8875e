"""The parts of `compare`: one for trees, one for networks."""
