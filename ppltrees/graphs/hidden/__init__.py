"""Hidden common causes: whether each link of a drawn graph is a cause, a confounder, or both."""
