"""The reversible-jump sampler over trees."""
