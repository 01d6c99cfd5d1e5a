"""`python -m ropecore`."""

import sys

from ropecore_tools.cli import main

if __name__ == "__main__":
    sys.exit(main())
