"""Families of prior covariances, each with hyperparameters that the data determine."""
