"""Parsing of users' tables and times."""
