"""How a job is started: forked from a preloaded server, or as a new process."""
