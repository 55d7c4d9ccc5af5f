"""Designs that are built greedily, one point at a time."""
