"""Python's builtins and standard library. `builtins` has the table of them."""
