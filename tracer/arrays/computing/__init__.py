"""Operations that compute new elements: ufuncs and reductions."""
