"""The benchmark's models, and what they are called with. `make` writes their files."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from harness.references import Array

TOKENS = 128
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hone/models"

Draw = Callable[[np.random.Generator], Array]


@dataclass(frozen=True)
class Model:
    name: str
    title: str
    draws: Mapping[str, Draw]  # For each input, in the graph's order.
    dims: Mapping[str, int] = field(default_factory=dict)

    def path(self, folder: Path) -> Path:
        return folder / f"{self.name}.onnx"

    def workload(self, folder: Path) -> list[str]:
        return [str(self.path(folder)), *(f"--dim={d}={size}" for d, size in self.dims.items())]

    def inputs(self) -> dict[str, Array]:
        random = np.random.default_rng(0)
        return {name: draw(random) for name, draw in self.draws.items()}


def _normal(*shape: int) -> Draw:
    return lambda random: random.standard_normal(shape, np.float32)


def _tokens(low: int, high: int) -> Draw:
    return lambda random: random.integers(low, high, (1, TOKENS), np.int64)


IMAGE = {"image": _normal(1, 3, 224, 224)}
SENTENCE = {
    "input_ids": _tokens(1000, 30000),
    "attention_mask": _tokens(1, 2),
    "token_type_ids": _tokens(0, 1),
}

MAIN = (
    Model("resnet18", "ResNet-18", IMAGE),
    Model("resnet50", "ResNet-50", IMAGE),
    Model("mobilenetv2", "MobileNetV2", IMAGE),
    Model("minilm", "all-MiniLM-L6-v2", SENTENCE, {"batch_size": 1, "sequence_length": TOKENS}),
    Model("vit", "ViT-B/16", IMAGE),
)
# Nothing in the compiler was tuned on these.
OTHERS = (
    Model("distilgpt2", "DistilGPT2", {"input_ids": _tokens(0, 50000)}),
    Model("whisper", "Whisper tiny's encoder", {"spectrogram": _normal(1, 80, 3000)}),
    Model("convnext", "ConvNeXt-T", IMAGE),
    Model("efficientnet", "EfficientNet-B0", IMAGE),
    Model("unet", "U-Net", IMAGE),
)
SETS = {"main": MAIN, "others": OTHERS}


def choose(names: list[str]) -> list[Model]:
    """The models that `names` stand for, each once."""
    known = {model.name: (model,) for model in (*MAIN, *OTHERS)} | SETS
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"there is no model {unknown[0]}; there are {', '.join(known)}")
    return list({m.name: m for name in names for m in known[name]}.values())
