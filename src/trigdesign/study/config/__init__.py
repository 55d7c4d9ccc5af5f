"""Parsing and validation of a config, and its expansion into scenarios and schemes."""
