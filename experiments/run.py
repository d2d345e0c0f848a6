"""Train an agent: `python experiments/run.py env=minerl_findcave reward=preference`. The same as `rlfb train`."""

import sys

from rlfb.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
