"""Loading and seeding of user-defined functions."""
