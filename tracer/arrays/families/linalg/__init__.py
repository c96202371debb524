"""Products, norms and the rest of linear algebra."""
