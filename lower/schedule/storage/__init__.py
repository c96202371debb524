"""Passes that choose where values are stored, and in which order."""
