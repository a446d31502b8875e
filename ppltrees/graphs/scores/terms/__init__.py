"""The terms of a regression: the features of each column, their sums of squares, and the choice among them."""
