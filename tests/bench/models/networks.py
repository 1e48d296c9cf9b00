"""The benchmark's models in PyTorch."""

from collections.abc import Callable
from typing import Any

import timm
import torch
import transformers
from torch import nn

CALIBRATION_IMAGES = 4


def published(repository: str) -> Any:
    return timm.create_model(f"hf-hub:{repository}", pretrained=True)


def seeded(build: Callable[[], Any]) -> Any:
    """Random weights, with batch statistics that keep each layer's values near unit size."""
    torch.manual_seed(0)
    network = build()
    for name, parameter in network.named_parameters():
        if parameter.ndim == 1:  # These start as constants, which would hide a whole branch.
            nn.init.uniform_(parameter, *((-0.1, 0.1) if name.endswith("bias") else (0.5, 1)))
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        network.train()(torch.randn(CALIBRATION_IMAGES, 3, 224, 224))
    return network


def unpublished(architecture: str) -> Any:
    return seeded(lambda: timm.create_model(architecture))


class FirstOutput(nn.Module):  # type: ignore[misc]
    """A model of `transformers`, giving one tensor."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Any) -> Any:
        return self.network(x)[0]


def vit() -> Any:
    name = "google/vit-base-patch16-224"
    return FirstOutput(transformers.ViTForImageClassification.from_pretrained(name))


def distilgpt2() -> Any:
    name = "distilbert/distilgpt2"
    return FirstOutput(transformers.GPT2LMHeadModel.from_pretrained(name, use_cache=False))


def whisper_encoder() -> Any:
    return FirstOutput(transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder)


def _block(before: int, after: int) -> Any:
    layers = []
    for channels in (before, after):
        layers += [nn.Conv2d(channels, after, 3, padding=1), nn.BatchNorm2d(after), nn.LeakyReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):  # type: ignore[misc]
    """Goes up in each of the three usual ways."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([_block(3, 16), _block(16, 32), _block(32, 64)])
        self.bottom = _block(64, 128)
        self.enlarge = nn.ModuleList(
            [
                nn.ConvTranspose2d(128, 64, 2, stride=2),
                nn.Upsample(scale_factor=2, mode="bilinear"),
                nn.Upsample(scale_factor=2, mode="nearest"),
            ]
        )
        self.up = nn.ModuleList([_block(128, 64), _block(96, 32), _block(48, 16)])
        self.head = nn.Conv2d(16, 2, 1)

    def forward(self, x: Any) -> Any:
        skips = []
        for block in self.down:
            skips.append(block(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            x = block(torch.cat([enlarge(x), skips.pop()], 1))
        return self.head(x)
