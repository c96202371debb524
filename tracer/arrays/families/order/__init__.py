"""Functions that put values in order, or that rest on doing so."""
