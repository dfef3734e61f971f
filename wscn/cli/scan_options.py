"""The options of every command that reads a scan."""

import argparse
import re


def add_scan_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("scans")
    group.add_argument(
        "--unit", choices=["m", "cm", "mm", "in", "ft", "us-ft"], help="of the coordinates (default: the file's, or m)"
    )
    group.add_argument(
        "--up", choices=["z", "y", "x", "-z", "-y", "-x"], help="the axis that points up (default: z); write --up=-y"
    )
    group.add_argument(
        "--columns",
        type=lambda text: re.findall(r"[^,\s]+", text),
        metavar="NAMES",
        help="of a text or .npy file, such as x,y,z,intensity,red,green,blue",
    )
    return group
