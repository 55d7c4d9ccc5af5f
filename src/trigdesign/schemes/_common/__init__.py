"""Option types, budgets and samplers that several methods share."""
