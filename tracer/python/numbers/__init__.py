"""Python's unbounded ints and exactly rounded floats, in machine words."""
