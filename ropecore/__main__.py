"""`python -m ropecore`."""

import sys

from ropecore.cli import main

if __name__ == "__main__":
    sys.exit(main())
