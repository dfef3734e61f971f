"""A user's own RGB-D frames."""

from functools import partial
from pathlib import Path

from wscn.datasets.base import Dataset, Split, split_folders
from wscn.datasets.frames.scene import FrameScene, read_labelled_frame
from wscn.errors import require
from wscn.io.frames import files_by_frame
from wscn.io.images import IMAGE_SUFFIXES
from wscn.samples import Numbering

_USUAL_NAMES = {"images": ("rgb", "image", "colo"), "depths": ("depth",), "labels": ("label", "mask")}


class FrameFolder(Dataset):
    """Folders of images, depth maps and label images with matching names, and a camera.json.

    Args:
        classes: Names, by the number that label images hold. A list counts from 0.
        ignore: Numbers that mean unlabelled, unless they are classes.
        images: The images' folder. Default: the one whose name starts with rgb, image, color or colour.
        depths: The depth maps' folder. Default: the one that starts with depth.
        labels: The label images' folder. Default: the one that starts with label or mask.
        depth_scale: Stored depth units in a metre. Default: the camera file's, else 1000 for integers and 1 for floats.
    """

    depth_source = "the data set's depth maps"

    def __init__(
        self,
        classes: list[str] | dict[int, str],
        ignore: tuple[int, ...] = (0, 255),
        images: str | None = None,
        depths: str | None = None,
        labels: str | None = None,
        depth_scale: float | None = None,
    ) -> None:
        self.numbering, self.depth_scale = Numbering(classes, ignore), depth_scale
        self.classes, self.folders = self.numbering.classes, {"images": images, "depths": depths, "labels": labels}

    def split(self, root: Path) -> Split:
        if folders := split_folders(root):
            train, test = (self._scenes(root, folder) for folder in folders)
            return Split.of(train, test, f"{folders[0].name}/ and {folders[1].name}/", "frames")
        return Split.last_fifth(self._scenes(root, root), "frames")

    def _scenes(self, root: Path, folder: Path) -> list[FrameScene]:
        images, depths, labels = (self._subfolder(folder, role) for role in _USUAL_NAMES)
        depth_files, label_files = (files_by_frame(place, (*IMAGE_SUFFIXES, ".npy")) for place in (depths, labels))
        cameras, scenes = files_by_frame(folder / "camera", (".json",)), []
        shared = folder / "camera.json" if (folder / "camera.json").exists() else root / "camera.json"
        for name, image in files_by_frame(images).items():
            require(name in depth_files, f"{image}: {depths} has no depth map of that name")
            require(name in label_files, f"{image}: {labels} has no label image of that name")
            files = (image, depth_files[name], cameras.get(name, shared), label_files[name])
            read = partial(read_labelled_frame, *files, self.numbering, self.depth_scale)
            scenes.append(FrameScene((folder.relative_to(root) / name).as_posix(), read))
        require(scenes, f"{images}: it holds no images")
        return scenes

    def _subfolder(self, folder: Path, role: str) -> Path:
        if name := self.folders[role]:
            return folder / name
        found = sorted(path.name for path in folder.glob("*/") if path.name.lower().startswith(_USUAL_NAMES[role]))
        require(
            len(found) == 1,
            f"{folder}: expected one folder of {role}, such as {_USUAL_NAMES[role][0]}/, but found "
            f"{' and '.join(found) or 'none'}; name it with --dataset.{role}",
        )
        return folder / found[0]
