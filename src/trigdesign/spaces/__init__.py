"""Function spaces: an orthonormal basis, a sampling domain and an inner product."""
