"""`python -m dglsampler`."""

import sys

from dglsampler.cli import main

if __name__ == "__main__":
    sys.exit(main())
