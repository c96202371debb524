"""Python's operators, subscripts, attributes and methods, on every kind of traced value."""
