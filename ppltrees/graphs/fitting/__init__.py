"""Parameters for a given graph, with latent variables and missing cells."""
