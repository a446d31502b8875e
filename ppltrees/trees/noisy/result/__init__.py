"""The posterior over trees: what it finds, how it says so, and its forms in Pyro and ArviZ."""
