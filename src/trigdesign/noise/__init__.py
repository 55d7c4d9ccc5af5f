"""Noise models: the `Noise` interface, and one class for each form of the `noise` argument."""
