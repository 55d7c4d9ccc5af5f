"""The job graph of a config, and the execution of one job."""
