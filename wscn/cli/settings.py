"""From a YAML file and command-line overrides to a checked `Config`."""

from collections.abc import Iterator
from contextlib import contextmanager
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
    """Later sources win: the defaults, a stored config, the file, the overrides."""
    parser = jsonargparse.ArgumentParser(prog="wscn train", usage="settings:", exit_on_error=False, print_config=None)
    parser.add_class_arguments(Config, skip={"model", "dataset"})
    parser.add_subclass_arguments(PointModel, "model", skip={"num_classes"})
    parser.add_subclass_arguments(Dataset, "dataset")
    values = parser.get_defaults()
    if stored is not None:
        with _as_input_error():
            values = parser.parse_object(stored.to_dict())
    if file is not None:
        with naming(file), _as_input_error():
            written = _read_yaml(file)
            if stored is not None:
                written.pop("data", None)  # a run stays on its data, unless the command line moves it
            values = parser.parse_object(written, values)
    with _as_input_error():
        plain = yaml.safe_load(parser.dump(parser.parse_args(overrides, values), format="yaml"))
    for section in ("model", "dataset"):
        require(plain.get(section), f"{file}: it needs a `{section}` section with a class_path")
    return Config.from_dict(plain)


class _StrictLoader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, which would silently drop a whole `train:` section."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            require(key.value not in keys[:index], f"line {key.start_mark.line + 1} gives `{key.value}` a second time")
        return super().construct_mapping(node, deep)


def _read_yaml(file: Path) -> dict[str, Any]:
    values = yaml.load(file.read_bytes(), _StrictLoader)
    require(isinstance(values, dict), "expected `key: value` settings")
    return {key: value for key, value in values.items() if value is not None}  # a section left empty


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except (jsonargparse.ArgumentError, yaml.YAMLError) as error:
        raise InputError(str(error)) from None
