"""Designs for a space whose omitted terms act as correlated noise (universal kriging)."""
