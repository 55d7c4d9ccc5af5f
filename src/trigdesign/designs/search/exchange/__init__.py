"""Point exchange algorithms (Fedorov, 1972)."""
