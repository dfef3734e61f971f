"""The MATLAB files that NYUv2 and SUN RGB-D come in."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wscn.errors import InputError, naming, require


def find_file(root: Path, name: str, advice: str) -> Path:
    """In `root`, or up to two folders down."""
    found = [path for depth in range(3) for path in root.glob("*/" * depth + name)]
    require(found, f"{root}: it has no {name}; {advice}")
    return found[0]


def read_variable(path: Path, name: str) -> Any:
    from scipy.io import loadmat, matlab  # imported on use, as is h5py: most commands need neither

    try:
        return loadmat(path, variable_names=[name], squeeze_me=True)[name]
    except (matlab.MatReadError, KeyError, ValueError, OSError, NotImplementedError) as error:
        raise InputError(f"{path}: cannot read `{name}` from it ({error})") from None


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    """MATLAB's format 7.3, in which arrays are transposed."""
    import h5py

    with naming(path):
        try:
            with h5py.File(path, locking=False) as file:
                yield file
        except (OSError, KeyError, IndexError) as error:
            raise InputError(f"it is cut short, or not the expected file ({error})") from None
