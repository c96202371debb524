"""How values and errors leave the program."""
