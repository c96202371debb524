"""Passes over the loops that the user wrote."""
