"""Facts about a function's source, for the walker and for regions alike."""
