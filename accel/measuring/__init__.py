"""Copying a call, checking and timing it, and showing that: for `compare` and the command."""
