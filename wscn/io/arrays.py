"""NumPy's own files."""

from pathlib import Path
from tokenize import TokenError

import numpy as np

from wscn.errors import InputError


def map_array(path: Path) -> np.ndarray:
    """Mapped, so that a header's claim allocates nothing; pickled objects are refused."""
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError, SyntaxError, TokenError, MemoryError) as error:
        raise InputError(f"not a whole NumPy array of numbers ({error})") from None
