"""Dependency manifests, which decide whether a result is up to date."""
