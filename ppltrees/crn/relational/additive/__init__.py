"""The regressions that the relational network reads beside its counts.

Trained weights hold only for these exact statistics, so none of this is shared with the Bayesian method's scores.
"""
