"""Comparison with peer libraries when the target function is outside the fitted space.

Run `python -m benchmarks.misspecification [functions|holdout|pools|toy|speed|coverage ...]`.
The peers are installed, and their accuracy results are cached, under benchmarks/.peers.
"""
