"""Default output paths, which never replace earlier results."""

import itertools
from pathlib import Path


def unused(path: Path) -> Path:
    """`path`, or the first that does not exist with -2, -3 and so on after its stem."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(candidate for candidate in itertools.chain([path], numbered) if not candidate.exists())
