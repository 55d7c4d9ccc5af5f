"""Searches for an exact design, by iterated local search or by enumeration."""
