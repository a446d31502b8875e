"""From the relational network's scores to a posterior over graphs, behind `discover(method="crn")`."""
