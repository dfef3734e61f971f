"""From a YAML file and command-line overrides to a checked `Config`."""

from contextlib import contextmanager
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jsonargparse
import yaml

import wscn
from wscn.datasets import Dataset
from wscn.engine.config import Config
from wscn.errors import InputError, naming, require
from wscn.models import PointModel


def shipped_configs() -> dict[str, Path]:
    """A wheel holds them inside the package; a checkout, beside it."""
    package = Path(wscn.__file__).parent
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {file.stem: file for file in sorted(folder.glob("*.yaml"))}


def find_config(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    shipped = shipped_configs()
    found = shipped.get(name.removeprefix("configs/").removesuffix(".yaml"))
    if found is None:
        raise InputError(f"{name}: no such file or shipped config ({', '.join(shipped)})")
    return found


def parse_config(file: Path | None, stored: Config | None, overrides: list[str]) -> Config:
    """Later sources win: the defaults, the file, a resumed run's stored config, the overrides."""
    parser = jsonargparse.ArgumentParser(
        prog="wscn train", usage="settings:", exit_on_error=False, print_config=None
    )
    parser.add_class_arguments(Config, skip={"model", "dataset"})
    parser.add_subclass_arguments(PointModel, "model", skip={"num_classes"})
    parser.add_subclass_arguments(Dataset, "dataset")
    values = parser.get_defaults()
    if stored is not None:
        with _as_input_error():
            values = parser.parse_object(stored.to_dict())
    if file is not None:
        with naming(file), _as_input_error():
            values = parser.parse_object(_read_yaml(file), values)
    with _as_input_error():
        plain = yaml.safe_load(parser.dump(parser.parse_args(overrides, values), format="yaml"))
    for section in ("model", "dataset"):
        require(plain.get(section), f"{file}: it needs a `{section}` section with a class_path")
    return Config.from_dict(plain)


def _read_yaml(file: Path) -> dict[str, Any]:
    values = yaml.safe_load(file.read_bytes())
    require(isinstance(values, dict), "expected `key: value` settings")
    return values


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except (jsonargparse.ArgumentError, yaml.YAMLError) as error:
        raise InputError(str(error)) from None
