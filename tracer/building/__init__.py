"""The program under construction. Start at `builder`."""
