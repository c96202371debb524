"""Passes that decide what is computed where, from IR to IR."""
