"""Test cases, oracles and temporary projects that the tests share."""
