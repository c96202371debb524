"""The test suite. Shared helpers are in `tests.support.oracle`."""
