"""Walking the syntax. An interpreter is recursive, so these modules import each other.

The folders below this one reach it only through the Walker's callbacks.
"""
