"""Statistical power of the tests for a rhythm."""
