"""Lower bounds on a criterion from the equivalence theorem."""
