"""GLPDepth: Kim et al., "Global-Local Path Networks for Monocular Depth Estimation with Vertical CutDepth", 2022."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from wscn.errors import require
from wscn.models.base import DepthModel, Heads
from wscn.models.frames.pretrained import fetching, library
from wscn.samples import Images

_NAMES = {  # of the settings, in transformers
    "widths": "hidden_sizes",
    "blocks": "depths",
    "heads": "num_attention_heads",
    "decoder_width": "decoder_hidden_size",
}
_FIXED = ("sr_ratios", "patch_sizes", "strides", "mlp_ratios", "hidden_act", "head_in_index")


class GLPDepth(DepthModel):
    """transformers' GLPN: a MiT encoder, and a decoder with selective feature fusion. It sees colour alone.

    Args:
        max_depth: The farthest that it can answer, in metres.
        widths: Of the encoder's four stages. The defaults are MiT-b4's.
        blocks: In each stage.
        heads: Of attention, in each stage.
        decoder_width: Of the decoder.
        pretrained: The hub name or folder of SegFormer weights to start the encoder from, such as nvidia/mit-b4.
    """

    def __init__(
        self,
        max_depth: float = 10.0,
        widths: Sequence[int] = (64, 128, 320, 512),
        blocks: Sequence[int] = (3, 8, 27, 3),
        heads: Sequence[int] = (1, 2, 5, 8),
        decoder_width: int = 64,
        pretrained: str | None = None,
    ) -> None:
        super().__init__()
        require(len(widths) == len(blocks) == len(heads) == 4, "model.widths, blocks and heads need four values each")
        require(min(max_depth, *widths, *blocks, *heads) > 0, "the model's settings must be above 0")
        require(
            not any(width % count for width, count in zip(widths, heads, strict=True)),
            "model.heads must divide model.widths",
        )
        self.max_depth, self.pretrained, transformers = max_depth, pretrained, library("transformers")
        sizes = dict(zip(_NAMES.values(), (list(widths), list(blocks), list(heads), decoder_width), strict=True))
        self.network = transformers.GLPNForDepthEstimation(transformers.GLPNConfig(**sizes))

    def start(self, training: Iterable[Images]) -> None:
        if self.pretrained:
            with fetching(self.pretrained):
                encoder = _load(
                    "GLPNModel", self.pretrained, config=self.network.config, key_mapping={r"^segformer\.": ""}
                )
            self.network.glpn.load_state_dict(encoder.state_dict())

    def outputs(self, images: Images) -> Heads:
        stages = self.network.glpn(images.rgb / 255, output_hidden_states=True).hidden_states
        # Its own head would finish in half precision, where depths move in steps of centimetres.
        logits = self.network.head.head(self.network.decoder(stages)[-1])
        return Heads(logits.float().sigmoid() * self.max_depth)


def read_glpn(name: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The settings and weights of a `GLPDepth`, from the hub name or folder of a GLPN that transformers saved."""
    with fetching(name, advice=""):
        network = _load("GLPNForDepthEstimation", name)
    stored, usual = (
        json.loads(config.to_json_string(use_diff=False)) for config in (network.config, type(network.config)())
    )
    for key in _FIXED:
        require(stored[key] == usual[key], f"{name}: its {key} is {stored[key]}, where GLPDepth has {usual[key]}")
    settings = {own: stored[theirs] for own, theirs in _NAMES.items()} | {"max_depth": float(stored["max_depth"])}
    return settings, {f"network.{key}": weight for key, weight in network.state_dict().items()}


def _load(kind: str, name: str, **options: Any) -> Any:
    # Left to the weights' own config.json, the attention could be code from the hub.
    network, report = getattr(library("transformers"), kind).from_pretrained(
        name, dtype=torch.float32, attn_implementation="eager", output_loading_info=True, **options
    )
    require(
        not report["missing_keys"], f"{name}: it lacks {min(report['missing_keys'], default='')}, so is another network"
    )
    return network
