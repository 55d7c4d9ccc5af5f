"""J, the integrated variance of the fit, and the algorithms that compute it."""
