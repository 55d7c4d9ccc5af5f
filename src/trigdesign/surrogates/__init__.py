"""Fits to a function that lies only approximately in its space, by Gaussian processes."""
