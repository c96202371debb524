"""Layouts of register and shared tiles, and their inference, which starts in `inference`."""
