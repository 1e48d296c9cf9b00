"""Writes the models' files. It downloads their published weights from Hugging Face."""

import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub
import torch

from bench.models import networks
from bench.models.catalogue import Model

Writer = Callable[[Model, Path], None]


def _exported(build: Callable[[], Any], **options: object) -> Writer:
    def write(model: Model, path: Path) -> None:
        inputs = model.inputs()
        arguments = tuple(map(torch.from_numpy, inputs.values()))
        names = {"input_names": list(inputs), "output_names": ["output"]}
        with torch.no_grad():
            torch.onnx.export(build().eval(), arguments, path, **names, **options)

    return write


def _downloaded(repository: str) -> Writer:
    def write(_: Model, path: Path) -> None:
        shutil.copyfile(huggingface_hub.hf_hub_download(repository, "onnx/model.onnx"), path)

    return write


# PyTorch's two exporters. The newer keeps the weights in a second file.
_traced = partial(_exported, dynamo=False, opset_version=17)
_captured = partial(_exported, dynamo=True, verbose=False)

WRITERS = {
    "resnet18": _captured(lambda: networks.published("timm/resnet18.a1_in1k")),
    "resnet50": _traced(lambda: networks.published("timm/resnet50.a1_in1k")),
    "mobilenetv2": _traced(lambda: networks.published("timm/mobilenetv2_100.ra_in1k")),
    "minilm": _downloaded("Xenova/all-MiniLM-L6-v2"),
    "vit": _traced(networks.vit),
    "distilgpt2": _captured(networks.distilgpt2),
    "whisper": _traced(networks.whisper_encoder),
    "convnext": _captured(lambda: networks.unpublished("convnext_tiny")),
    "efficientnet": _traced(lambda: networks.unpublished("efficientnet_b0")),
    "unet": _captured(lambda: networks.seeded(networks.UNet)),
}


def make(model: Model, folder: Path) -> None:
    """The model's own file appears last, so one that exists is whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        main = model.path(Path(temporary))
        WRITERS[model.name](model, main)
        for file in sorted(main.parent.iterdir(), key=lambda file: file == main):
            file.replace(folder / file.name)
