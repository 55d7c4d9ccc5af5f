"""One trial: its scenario, design, observations, learner and metrics."""
