"""Schedules and Funcs that users write by hand."""
