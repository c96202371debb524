"""Passes that compute a temporary where it is read, or that clear the way for that."""
