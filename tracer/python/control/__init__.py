"""Paths that part and meet again, and the values that cross their joins."""
