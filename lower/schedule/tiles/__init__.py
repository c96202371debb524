"""Grouping stages, and cutting each group into tiles. Start at `group_and_tile`."""
