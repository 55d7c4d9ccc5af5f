"""Parsing and formatting of units, clock times and dates."""
