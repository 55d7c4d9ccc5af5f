"""Calls of the peer libraries, which run in the peers' virtual environment.

These modules do not import trigdesign. Editing one invalidates its cached results.
"""
