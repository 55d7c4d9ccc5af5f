"""General utilities: arrays, argument checks, atomic files, table formats and the plot theme."""
