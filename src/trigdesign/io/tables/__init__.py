"""Parsing of delimited text and spreadsheets, with detection of their dialect and layout."""
