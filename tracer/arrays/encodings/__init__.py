"""Dates, durations and records. The IR knows only the integers that they are made of.

Only a call that meets one of these dtypes imports this package.
"""
