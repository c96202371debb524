"""Compiled code, and the caches that keep it."""
