"""Optimality criteria for designs. `registry` discovers every one here that has a `name`."""
