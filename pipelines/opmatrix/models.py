"""Tiny whole models, for faults that show only when operators meet."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_WIDTH, _HEADS, _WORDS = 8, 2, 11


def _normalised_conv(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    norm = nn.BatchNorm2d(outputs)
    for statistic in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        nn.init.uniform_(statistic, 0.5, 1.5)  # type: ignore[arg-type]
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), norm)


class ResNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(_normalised_conv(3, 4, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        self.block = nn.Sequential(_normalised_conv(4, 4), nn.ReLU(True), _normalised_conv(4, 4))
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3))

    def forward(self, image: Tensor) -> Tensor:
        x = self.stem(image)
        return self.head((x + self.block(x)).relu())


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(2, 4, 3, 2, 1), nn.GroupNorm(2, 4), nn.SiLU())
        self.up = nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(4, 2, 1))

    def forward(self, image: Tensor) -> Tensor:
        return torch.cat([image, self.up(self.down(image))], 1)


def _heads(x: Tensor) -> Tensor:
    return x.unflatten(-1, (-1, _WIDTH // _HEADS)).transpose(1, 2)


class Encoder(nn.Module):
    """Like BERT: padded words in, one vector for each text out."""

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(_WORDS, _WIDTH)
        self.project = nn.Linear(_WIDTH, 3 * _WIDTH)
        self.feed = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, _WIDTH), nn.GELU())

    def forward(self, words: Tensor) -> Tensor:
        x = self.words(words)
        query, key, value = _heads(self.project(x)).split(_HEADS, 1)
        seen = F.scaled_dot_product_attention(query, key, value, (words > 0)[:, None, None])
        return self.feed(x + seen.transpose(1, 2).flatten(2))[:, 0].tanh()


class Decoder(nn.Module):
    """Like one step of Llama: rotary positions, shared key heads and a growing cache."""

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(_WORDS, _WIDTH)
        self.norm = nn.RMSNorm(_WIDTH)
        self.project = nn.Linear(_WIDTH, 2 * _WIDTH, bias=False)

    def forward(self, word: Tensor, cache: Tensor) -> tuple[Tensor, Tensor]:
        x = _heads(self.project(self.norm(self.words(word))))
        angle = x.new_full((), cache.shape[2]) / 4
        x = x * angle.cos() + torch.cat([-x[..., 2:], x[..., :2]], -1) * angle.sin()
        cache = torch.cat([cache, x[:, _HEADS:]], 2)
        key, value = cache.split(1, 1)
        seen = F.scaled_dot_product_attention(x[:, :_HEADS], key, value, enable_gqa=True)
        return F.linear(seen.transpose(1, 2).flatten(2), self.words.weight), cache
