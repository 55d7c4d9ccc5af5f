"""Batch, incremental and streaming least squares fits, and order selection."""
