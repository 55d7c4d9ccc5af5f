"""Proved optima of small problems by enumeration with bound pruning."""
