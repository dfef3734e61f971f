"""Encoders and weights from timm and transformers, which are the `images` extra."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from wscn.errors import InputError


def library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f'this model needs {name} ({error}); install it with: pip install "wscn[images]"') from None


@contextmanager
def fetching(name: str, advice: str = "; to train without them, pass --model.pretrained null") -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # hubs, HTTP clients and weight formats each have their own
        raise InputError(
            f"cannot load the weights {name}: {str(error).strip().splitlines()[0][:300]}{advice}"
        ) from None


def load_timm_weights(encoder: nn.Module, name: str | None, part: str = "", **settings: Any) -> None:
    """`name` is timm's, or `local-dir:FOLDER`. `part` is the submodule of that model which `encoder` is."""
    if name:
        with fetching(name):
            model = library("timm").create_model(name, pretrained=True, **settings)
            encoder.load_state_dict(model.get_submodule(part).state_dict())
