"""A user's own RGB-D frames."""

from functools import partial
from pathlib import Path

from wscn.datasets.base import Dataset, Split, split_folders
from wscn.datasets.frames.scene import FrameScene, read_labelled_frame
from wscn.errors import require
from wscn.io.frame_names import files_by_frame, find_partners
from wscn.samples import LabelSet, Numbering

_USUAL_NAMES = {"images": ("rgb", "image", "colo"), "depths": ("depth",), "labels": ("label", "mask")}


class FrameFolder(Dataset):
    """Folders of images, depth maps and label images with matching names, and a camera.json.

    Args:
        classes: Names, by the number that label images hold. A list counts from 0. Null for frames with no
            labels, which can train a depth model.
        ignore: Numbers that mean unlabelled, unless they are classes.
        has_depth: False for plain photographs, which need no depth maps and no camera.
        images: The images' folder. Default: the one whose name starts with rgb, image, color or colour.
        depths: The depth maps' folder. Default: the one that starts with depth.
        labels: The label images' folder. Default: the one that starts with label or mask.
        depth_scale: Stored depth units in a metre. Default: the camera file's, else 1000 for integers and 1 for floats.
    """

    def __init__(
        self,
        classes: list[str] | dict[int, str] | None = None,
        ignore: tuple[int, ...] = (0, 255),
        has_depth: bool = True,
        images: str | None = None,
        depths: str | None = None,
        labels: str | None = None,
        depth_scale: float | None = None,
    ) -> None:
        self.numbering, self.depth_scale = None if classes is None else Numbering(classes, ignore), depth_scale
        self.classes = self.numbering.classes if self.numbering else LabelSet((), ())
        self.folders = {"images": images, "depths": depths, "labels": labels}
        self.is_flat, self.depth_source = not has_depth, "the data set's depth maps" if has_depth else None

    def split(self, root: Path) -> Split:
        if folders := split_folders(root):
            train, test = (self._scenes(root, folder) for folder in folders)
            return Split.of(train, test, f"{folders[0].name}/ and {folders[1].name}/", "frames")
        return Split.last_fifth(self._scenes(root, root), "frames")

    def _scenes(self, root: Path, folder: Path) -> list[FrameScene]:
        place = self._subfolder(folder, "images")
        images, scenes = files_by_frame(place), []
        require(images, f"{place}: it holds no images")
        depths = {} if self.is_flat else find_partners(images, self._subfolder(folder, "depths"), "depth map")
        labels = find_partners(images, self._subfolder(folder, "labels"), "label image") if self.numbering else {}
        cameras = files_by_frame(folder / "camera", (".json",))
        shared = folder / "camera.json" if (folder / "camera.json").exists() else root / "camera.json"
        for name, image in images.items():
            files = (image, depths.get(name), None if self.is_flat else cameras.get(name, shared), labels.get(name))
            read = partial(read_labelled_frame, *files, self.numbering, self.depth_scale)
            scenes.append(FrameScene((folder.relative_to(root) / name).as_posix(), read))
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
