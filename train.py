"""The same as `wscn train`."""

import sys

from wscn.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
