"""Layouts of register and shared tiles, and their inference."""
