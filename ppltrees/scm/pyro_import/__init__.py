"""Reading a user's Pyro model as a network, by running it with its sites set."""
