"""Sampling methods. Each module without a leading underscore is one method, and defines METHOD."""
