"""Domains from which points are sampled: boxes, tori, windows and finite pools."""
