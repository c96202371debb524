"""From the loop IR of one kernel to flat numba.cuda source."""
