import sys
from dataclasses import replace

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from wscn.errors import InputError
from wscn.models import STDC, BiSeNetV2, DeepLabV3Plus, ESANet, FuseNet, GLPDepth, HRNet
from wscn.samples import Images

DPA = ("depth", "x", "y")


@pytest.fixture(autouse=True)
def extra(optional):
    optional("timm"), optional("transformers")


def images(batch=2, height=64, width=96):
    rgb = torch.randint(256, (batch, 3, height, width), dtype=torch.uint8)
    return Images(rgb, 1 + 4 * torch.rand(batch, height, width), hha=rgb.flip(1))


def cost(build, height, width):
    """Parameters, and billions of multiply-adds."""
    with torch.device("meta"):
        model = build().eval()
        with FlopCounterMode(display=False) as counter:
            model(images(1, height, width))
    return sum(weight.numel() for weight in model.parameters()), counter.get_total_flops() / 2e9


@pytest.mark.parametrize(
    ("build", "size", "parameters", "operations"),
    [
        (lambda: BiSeNetV2(19, boosters=False), (512, 1024), 3_358_627, 24.6),
        (lambda: BiSeNetV2(19), (512, 1024), 5_231_487, 24.6),
        (lambda: STDC(19, 1, training_heads=False), (768, 1536), 8_275_104, 37.9),
        (lambda: STDC(19, 2, training_heads=False), (768, 1536), 12_305_568, 52.8),
        (lambda: HRNet(19), (1024, 2048), 65_859_379, 747.5),
        (lambda: DeepLabV3Plus(19), (512, 1024), 39_761_331, 119.1),
        (lambda: ESANet(40), (480, 640), 46_955_840, 45.1),
        (lambda: FuseNet(38), (480, 640), 44_186_918, None),
        (GLPDepth, (480, 640), 61_220_903, 78.3),
    ],
)
def test_sizes_are_those_of_the_reference_models(build, size, parameters, operations):
    found = cost(build, *size)
    assert found[0] == parameters
    assert operations is None or found[1] == pytest.approx(operations, abs=0.1)


def test_attention_adds_little_to_stdc():
    plain, attending = (cost(lambda axes=axes: STDC(19, dpa=axes), 768, 1536) for axes in ((), DPA))
    assert 0 < attending[0] - plain[0] < 200_000
    assert 1 < attending[1] / plain[1] < 1.05


@pytest.mark.parametrize(
    ("build", "reads"),
    [
        (lambda: BiSeNetV2(3, dpa=DPA), "depth"),
        (lambda: STDC(3, dpa=DPA), "depth"),
        (lambda: STDC(3, dpa=("x", "y")), "colour"),
        (lambda: HRNet(3, "w18_small", dpa=DPA), "depth"),
        (lambda: ESANet(3), "depth"),
        (lambda: ESANet(3, depth=False), "colour"),
        (lambda: FuseNet(3, width=4), "depth"),
        (lambda: FuseNet(3, "partial", "hha", width=4), "hha"),
        (lambda: DeepLabV3Plus(3, layers=18), "colour"),
    ],
)
def test_every_weight_learns_and_only_the_declared_inputs_count(build, reads):
    torch.manual_seed(0)
    model, batch = build(), images(batch=1)
    main, auxiliary, coarse, detail = model.outputs(batch)
    sum(head.square().mean() for head in (main, *auxiliary, *coarse, detail) if head is not None).backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())
    with torch.no_grad():
        logits = model.eval()(batch)
        changes = {name: replace(batch, **{name: getattr(batch, name).flip(-1)}) for name in ("depth", "hha")}
        counted = [name for name, changed in changes.items() if not torch.equal(model(changed), logits)]
    assert logits.shape == (1, 3, 64, 96)
    assert (model.reads, counted) == (reads, [reads] * (reads != "colour"))


@pytest.mark.parametrize(("fusion", "stages"), [("none", []), ("partial", [1, 2, 3]), ("all", [0, 1, 2, 3])])
def test_fusion_reaches_the_stated_stages(fusion, stages):
    torch.manual_seed(0)
    model, filled = FuseNet(3, fusion, width=4, dropout=0), {}
    for stage, layers in enumerate(model.decoder):
        layers.register_forward_pre_hook(lambda _, x, stage=stage: filled.update({stage: (x[0] != 0).float().mean()}))
    model.outputs(images())
    # Unpooling alone fills one place in four.
    assert sorted(stage for stage, share in filled.items() if share > 0.25) == stages


def test_fusenet_divides_by_the_training_sets_mean():
    model, training = FuseNet(3, depth="hha", normalise=True, width=4), [images(), images()]
    model.start(training)
    expected = torch.cat([batch.hha for batch in training]).float().mean((0, 2, 3))
    torch.testing.assert_close(model.state_dict()["depth_mean"].flatten(), expected, rtol=1e-3, atol=0)


@pytest.mark.parametrize(
    ("name", "build", "key"),
    [
        ("resnet18", lambda folder: DeepLabV3Plus(3, 18, folder), "layer4.1.conv2.weight"),
        ("hrnet_w18_small", lambda folder: HRNet(3, "w18_small", folder), "stage4.0.branches.3.0.conv1.weight"),
    ],
)
def test_an_encoder_starts_from_timms_weights(name, build, key, tmp_path):
    import timm

    source = timm.create_model(name)
    timm.models._hub.save_for_hf(source, tmp_path, safe_serialization=True)
    model = build(f"local-dir:{tmp_path}")
    model.start([])
    assert torch.equal(model.encoder.state_dict()[key], source.state_dict()[key])
    with pytest.raises(InputError, match=r"cannot load the weights .* --model.pretrained null"):
        build(f"local-dir:{tmp_path}/nowhere").start([])


def test_glpdepth_starts_from_a_segformer(tmp_path):
    from transformers import SegformerConfig, SegformerForImageClassification

    sizes = [8, 8, 16, 16], [1, 1, 2, 1], [1, 1, 2, 2]
    config = SegformerConfig(hidden_sizes=sizes[0], depths=sizes[1], num_attention_heads=sizes[2])
    source = SegformerForImageClassification(config).eval()
    source.save_pretrained(tmp_path)
    model, colour = GLPDepth(10, *sizes, pretrained=str(tmp_path)).eval(), torch.rand(1, 3, 64, 64)
    model.start([])
    found, expected = (net(colour, output_hidden_states=True).hidden_states[2] for net in (model.network.glpn, source))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(InputError, match=r'pip install "wscn\[images\]"'):
        DeepLabV3Plus(3)
