import json
import shutil

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from wscn.cli import main
from wscn.datasets import SUNRGBD, CamVid, FrameFolder, NYUv2
from wscn.errors import InputError

NAMES = {1: "floor", 2: "wall", 3: "ceiling"}


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path)


def train(config, data, out, *settings):
    main(["train", f"--cfg={config}", f"--data={data}", f"--out={out}", *settings])
    return json.loads((out / "metrics.json").read_text())


def test_own_folder(frames, indoors):
    split = FrameFolder(NAMES).split(frames)
    assert [scene.name for scene in split.test] == ["test/4", "test/5"]
    frame, true = split.train[2].load(), indoors(yaw=-6)
    assert np.allclose(frame.depth, true.depth, atol=6e-4)
    assert np.array_equal(frame.labels[2:], true.labels[2:])
    assert (frame.labels[:2] == -1).all()


def test_own_folder_faults_are_named(frames, tmp_path):
    with pytest.raises(InputError, match=r"0\.png: it holds labels outside the class list .*: 3"):
        FrameFolder({1: "floor", 2: "wall"}).split(frames).train[0].load()
    root = shutil.copytree(frames, tmp_path / "frames")
    (root / "test/depth/4.png").unlink()
    with pytest.raises(InputError, match="no depth map of that name"):
        FrameFolder(NAMES).split(root)
    (root / "train/label40").mkdir()
    with pytest.raises(InputError, match="found label and label40"):
        FrameFolder(NAMES).split(root)


def test_nyuv2(indoors, small, tmp_path):
    frame, root = indoors(), tmp_path / "nyu"
    root.mkdir()
    raw = np.array([0, 894, 5], np.uint16)[frame.labels]
    with h5py.File(root / "nyu_depth_v2_labeled.mat", "w") as file:
        layers = {"images": frame.rgb, "depths": frame.depth, "rawDepths": frame.depth * 0, "labels": raw}
        for key, layer in layers.items():
            file[key] = np.stack([layer.T * 0, layer.T, layer.T])
    savemat(root / "splits.mat", {"trainNdxs": [[2]], "testNdxs": [[3], [1]]})
    savemat(root / "classMapping40.mat", {"mapClass": [[40, 40, 3, 22, 5, *[1] * 889]]})

    for dataset in (NYUv2(13), NYUv2(40)):
        read = dataset.split(root).train[0].load()
        assert np.array_equal(read.rgb, frame.rgb)
        assert np.array_equal(read.depth, frame.depth)
        names = np.array([*dataset.classes.names, "none"])
        assert np.array_equal(names[read.labels], np.array(["none", "wall", "chair"])[frame.labels])
    assert not NYUv2(depth="raw").split(root).train[0].load().depth.any()
    metrics = train("wscn_nyuv2", root, tmp_path / "run", *small)
    assert (metrics["count"], metrics["depth_coverage"]) == ((raw > 0).sum(), 0.5)


def test_sunrgbd(indoors, small, tmp_path):
    frame, root, server = indoors(), tmp_path / "sun", "/n/fs/sun3d/data/SUNRGBD/"
    millimetres, folders = np.rint(frame.depth * 1000).astype(np.uint16), ["kv1/NYUdata/NYU1", "xtion/a/b/c"]
    for folder in folders:
        save(root / "SUNRGBD" / folder / "image/i.png", frame.rgb)
        save(root / "SUNRGBD" / folder / "depth_bfx/d.png", millimetres * 8)
        (root / "SUNRGBD" / folder / "intrinsics.txt").write_text("77 0 46\n0 78 36\n0 0 1\n")
    metadata, splits = (root / "SUNRGBDtoolbox" / name for name in ("Metadata", "traintestSUNRGBD"))
    metadata.mkdir(parents=True)
    splits.mkdir()
    entries = [(f"{server}{folder}//image/i.png", "i.png", "d.png") for folder in folders]
    fields = [(name, object) for name in ("rgbpath", "rgbname", "depthname")]
    savemat(metadata / "SUNRGBDMeta.mat", {"SUNRGBDMeta": np.array(entries, fields)})
    savemat(splits / "allsplit.mat", {"alltrain": np.array([f"{server}{folders[1]}/"], object)})
    with h5py.File(metadata / "SUNRGBD2Dseg.mat", "w") as file:
        links = [[file.create_dataset(f"#refs#/{shift}", data=frame.labels.T + shift).ref] for shift in (0.0, 35.0)]
        file.create_dataset("SUNRGBD2Dseg/seglabel", data=links, dtype=h5py.ref_dtype)

    split = SUNRGBD().split(root)
    assert [scene.name for scene in (*split.test, *split.train)] == folders
    read = split.train[0].load()
    assert np.allclose(read.depth, frame.depth, atol=6e-4)
    assert np.array_equal(read.labels, frame.labels + 34)
    assert (read.camera.fy, read.camera.cx) == (78, 46)
    assert train("wscn_sunrgbd", root, tmp_path / "run", *small)["count"] == (frame.labels > 0).sum()


def test_camvid_in_both_layouts(small, tmp_path):
    rgb, ids = np.full((1, 4, 3), 9, np.uint8), np.array([[3, 8, 11, 11]], np.uint8)
    colours = np.array([[[128, 0, 192], [192, 128, 192], [0, 0, 0], [1, 2, 3]]], np.uint8)
    names = {"0001TP_008520": "train", "0016E5_08190": "train", "0016E5_07959": "val", "0001TP_008550": "test"}
    for name, split in names.items():
        save(tmp_path / f"segnet/{split}/{name}.png", rgb)
        save(tmp_path / f"segnet/{split}annot/{name}.png", ids)
        save(tmp_path / f"original/701_StillsRaw_full/{name}.png", rgb)
        save(tmp_path / f"original/LabeledApproved_full/{name}_L.png", colours)
    for layout in ("segnet", "original"):
        split = CamVid().split(tmp_path / layout)
        assert [scene.name for scene in (*split.train, *split.test)] == [*list(names)[:2], "0001TP_008550"]
        assert split.test[0].load().labels.tolist() == [[3, 8, -1, -1]]
    metrics = train("wscn_cityscapes", tmp_path / "segnet", tmp_path / "run", *small, "--dataset=CamVid")
    assert (metrics["count"], metrics["depth_coverage"]) == (2, 0)


@pytest.fixture(scope="module")
def cityscapes(render, tmp_path_factory):
    root = tmp_path_factory.mktemp("cityscapes")
    for index, split in enumerate(["train", "train", "val", "val"]):
        frame = render([(2, 0.0, 0), (1, 6.0 + index, 1)], pitch=2, size=(128, 64))
        camera, stem = frame.camera, f"{split}/town/town_000000_00001{index}"
        disparity = (2.0 * camera.fx / frame.depth * 256 + 1).astype(np.uint16)
        disparity[:4], disparity[:, :9] = 0, 0
        ids = np.array([7, 11, 23], np.uint8)[frame.labels]
        ids[-3:], ids[20:30, 30:33] = 1, 17  # the ego vehicle, and a pole that the image does not show
        save(root / f"leftImg8bit/{stem}_leftImg8bit.png", frame.rgb)
        save(root / f"disparity/{stem}_disparity.png", disparity)
        save(root / f"gtFine/{stem}_gtFine_labelIds.png", ids)
        intrinsic = {"fx": camera.fx, "fy": camera.fy, "u0": camera.cx, "v0": camera.cy}
        extrinsic = {"baseline": 2.0, "x": 0, "y": 0, "z": 1.5, "yaw": 0, "pitch": np.radians(2), "roll": 0}
        (root / f"camera/{stem}").parent.mkdir(parents=True, exist_ok=True)
        (root / f"camera/{stem}_camera.json").write_text(json.dumps({"intrinsic": intrinsic, "extrinsic": extrinsic}))
    return root


def test_the_official_cityscapes_scorer_agrees(cityscapes, small, optional, tmp_path):
    optional("cityscapesscripts")
    from cityscapesscripts.evaluation import evalPixelLevelSemanticLabeling as official

    settings = ["--model.voxel_size=0.2", "--train.repeats=120", "--train.learning_rate=0.02"]
    metrics = train("wscn_cityscapes", cityscapes, tmp_path / "run", *small, *settings)
    assert metrics["iou"]["sky"] > 0.85
    assert 0.4 < metrics["depth_coverage"] < 0.8
    main(["eval", f"--checkpoint={tmp_path / 'run'}", "--save-predictions", f"--out={tmp_path / 'eval'}"])
    folders = [f"--depth={cityscapes / 'disparity/val'}", f"--camera={cityscapes / 'camera/val'}"]
    main(
        [
            "predict",
            str(cityscapes / "leftImg8bit/val"),
            *folders,
            f"--checkpoint={tmp_path / 'run'}",
            f"--out={tmp_path / 'predict'}",
        ]
    )

    truths, options = sorted(map(str, cityscapes.glob("gtFine/val/*/*.png"))), official.args
    options.quiet, options.JSONOutput, options.evalInstLevelScore = True, False, False
    options.exportFile = str(tmp_path / "official.json")
    for export in ("eval/predictions", "predict"):
        options.predictionPath, options.predictionWalk = str(tmp_path / export), None
        scores = official.evaluateImgLists(
            [official.getPrediction(options, truth) for truth in truths], truths, options
        )
        assert scores["averageScoreClasses"] == pytest.approx(metrics["miou"], abs=1e-12)


@pytest.mark.parametrize(
    "model",
    [
        ["--model=MinkUNet", "--model.variant=14A", "--model.voxel_size=0.2", "--model.stem_kernel=3"],
        ["--model=PointNet", "--model.points=256", "--model.block_size=8"],
    ],
)
def test_other_models_need_only_a_config(frames, model, tmp_path):
    metrics = train(
        "wscn_rgbd", frames, tmp_path, *model, "--train.epochs=1", "--train.repeats=1", "--augment.max_points=500"
    )
    assert metrics["count"] == 2 * 96 * 70
