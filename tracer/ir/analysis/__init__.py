"""What can be proved about a program: of its indices, its integers and its storage."""
