import sys

from rlfb.cli import main

if __name__ == "__main__":
    sys.exit(main())
