import sys

from bench.alone.sweep import main

if __name__ == "__main__":
    sys.exit(main())
