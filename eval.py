"""The same as `wscn eval`."""

import sys

from wscn.cli import main

if __name__ == "__main__":
    main(["eval", *sys.argv[1:]])
