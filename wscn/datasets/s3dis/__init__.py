"""S3DIS (Armeni et al., 2016): finding its rooms in any layout, and splitting them."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from wscn.datasets.base import Dataset, Split
from wscn.datasets.cache import CacheEntry
from wscn.datasets.s3dis.classes import CLASSES, ClassOrder
from wscn.datasets.s3dis.generated import generated_scene
from wscn.datasets.s3dis.prepared import pointcept_files, read_pointcept_room, read_pointnet_room
from wscn.datasets.s3dis.raw import annotation_files, read_raw_room
from wscn.errors import InputError, require
from wscn.samples import PointCloud

SYNTHETIC_MARKER = "SYNTHETIC.txt"  # in the root of generated rooms, so that reports say what they are

_USUAL_TEST_AREA = 5
_LISTS = ("train.txt", "test.txt")
_WHERE_TO_GET_IT = """no S3DIS rooms here.
Request the data set from Stanford (http://buildingparser.stanford.edu/dataset.html) and unzip
Stanford3dDataset_v1.2_Aligned_Version.zip or Stanford3dDataset_v1.2.zip into this folder, or name its folder
with --data. Expected Area_N/<room>/Annotations/*.txt, Pointcept's Area_N/<room>/coord.npy, or PointNet's
Area_N_<room>.npy. To try wscn with no data, run `wscn demo`."""


@dataclass(frozen=True)
class Room:
    name: str  # Area_N/<room>
    source: Path
    order: ClassOrder
    cache: CacheEntry

    @property
    def is_raw(self) -> bool:
        return (self.source / "Annotations").is_dir()

    def prepare(self) -> None:
        source = self.source
        if self.is_raw:
            self.cache.refresh(annotation_files(source), partial(read_raw_room, source))
        elif source.is_file():
            self.cache.refresh([source], partial(read_pointnet_room, source, self.order))
        elif all(file.exists() for file in pointcept_files(source)):
            self.cache.refresh(pointcept_files(source), partial(read_pointcept_room, source, self.order))
        else:
            raise InputError(f"{source}: a room needs Annotations/, or coord.npy, color.npy and segment.npy")

    def load(self) -> PointCloud:
        return self.cache.load()


class S3DIS(Dataset):
    """Rooms of the Stanford Large-Scale 3D Indoor Spaces data set, as downloaded or as prepared.

    Args:
        test_area: The area to test on, unless the root holds train.txt and test.txt.
        class_order: How prepared .npy files number the classes; they do not say. Pointcept uses PointNet's.
        generated: Also train on this many generated rooms, from sparse to dense.
        cache: Folder for parsed rooms. Default: the user's cache folder.
    """

    classes = CLASSES

    def __init__(
        self,
        test_area: int = _USUAL_TEST_AREA,
        class_order: ClassOrder = "pointnet",
        generated: int = 0,
        cache: str | None = None,
    ) -> None:
        require(1 <= test_area <= 6, f"dataset.test_area must be from 1 to 6, got {test_area}")
        require(generated >= 0, "dataset.generated cannot be negative")
        self.test_area, self.class_order, self.generated, self.cache = test_area, class_order, generated, cache

    def split(self, root: Path) -> Split:
        edition = _edition_folder(root)
        rooms = self._find_rooms(edition)
        require(rooms, f"{root}: {_WHERE_TO_GET_IT}")
        listed = [folder for folder in (root, edition) if any((folder / name).exists() for name in _LISTS)]
        if listed:
            train, test = _split_by_lists(listed[0], rooms)
            rule = "train.txt and test.txt"
            if self.test_area != _USUAL_TEST_AREA:
                rule += f", which override test area {self.test_area}"
        else:
            area = f"Area_{self.test_area}/"
            train = [room for room in rooms if not room.name.startswith(area)]
            test = [room for room in rooms if room.name.startswith(area)]
            require(test, f"{edition}: it has no Area_{self.test_area}; add it, or set --dataset.test_area")
            rule = f"test area {self.test_area}"
        description = f"{rule} ({len(train)} training rooms, {len(test)} test rooms)"
        if not all(room.is_raw for room in train + test):
            description += f", prepared files read in {self.class_order} class order"
        generated = [generated_scene(seed, self.cache) for seed in range(self.generated)]
        description += f", and {len(generated)} generated training rooms" if generated else ""
        return Split([*train, *generated], test, description, synthetic=(edition / SYNTHETIC_MARKER).exists())

    def _find_rooms(self, root: Path) -> list[Room]:
        folders = {
            f"{path.parent.name}/{path.name}": path
            for path in root.glob("Area_[0-9]/*")
            if path.is_dir() and not path.name.startswith(".")
        }
        arrays = {_room_name(path.name): path for path in root.glob("Area_[0-9]_*.npy")}
        return [
            Room(name, source, self.class_order, CacheEntry.for_source(source, self.class_order, self.cache))
            for name, source in sorted((arrays | folders).items())
        ]


def _edition_folder(root: Path) -> Path:
    """`root`, or the folder that unzipping an archive made inside it."""
    editions = sorted(path for path in root.glob("Stanford3dDataset_v1.2*") if path.is_dir())
    if not editions or any(root.glob("Area_*")):
        return root
    require(len(editions) == 1, f"{root}: it holds both editions; name one with --data, such as {editions[-1]}")
    return _edition_folder(editions[0])


def _room_name(text: str) -> str:
    """`Area_1/office_1`, from that or `Area_1\\office_1\\` or `Area_1_office_1.npy`."""
    return re.sub(r"^(?:\.[/\\])?(Area_\d)[/\\_]", r"\1/", text.strip().rstrip("/\\").removesuffix(".npy"))


def _split_by_lists(folder: Path, rooms: list[Room]) -> tuple[list[Room], list[Room]]:
    train, test = (_read_list(folder / name, {room.name for room in rooms}) for name in _LISTS)
    require(test, f"{folder / 'test.txt'}: it lists no rooms")
    require(not train & test, f"{folder}: train.txt and test.txt both list {', '.join(sorted(train & test))}")
    return [room for room in rooms if room.name in train], [room for room in rooms if room.name in test]


def _read_list(path: Path, known: set[str]) -> set[str]:
    require(path.exists(), f"{path}: missing; a listed split needs both train.txt and test.txt")
    names = set()
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if name := _room_name(line.partition("#")[0]):
            require(name in known, f"{path}, line {number}: there is no room {name!r} (write Area_N/<room>)")
            names.add(name)
    return names
