"""Running the tests as other systems, from x86-64 Debian: see `python -m tests.platforms -h`."""
