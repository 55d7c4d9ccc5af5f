"""Matplotlib figures of fits and schedules, for the `--plot` option."""
