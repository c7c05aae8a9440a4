"""Transformer layers on sequences of tokens [B, N, C]."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

HEADS = 8
FEED_FORWARD = 512


def mlp(*widths: int, activation: Callable[[], nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers between these `widths`, with an `activation` after all but the last."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


class SelfAttention(nn.Module):
    """Multi-head attention on tokens of `width` channels. Positions are added to the queries and keys only."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.query, self.key, self.value, self.project = (nn.Linear(width, width) for _ in range(4))

    def forward(self, tokens: Tensor, positions: Tensor, visible: Tensor | None = None) -> Tensor:
        """`visible` [N, N] says which tokens each one may attend to."""
        count, placed = int(tokens.shape[1]), tokens + positions
        query, key, value = (
            x.reshape(-1, count, HEADS, self.width // HEADS).transpose(1, 2)
            for x in (self.query(placed), self.key(placed), self.value(tokens))
        )
        return self.project(self.attend(query, key, value, visible).transpose(1, 2).reshape(-1, count, self.width))

    def attend(self, query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None) -> Tensor:
        """Attention on [B, HEADS, N, C / HEADS]. A subclass may replace it."""
        return functional.scaled_dot_product_attention(query, key, value, visible)


class EncoderLayer(nn.Module):
    """The `attention`, then a feed-forward layer, each with a shortcut and LayerNorm."""

    def __init__(self, attention: SelfAttention) -> None:
        super().__init__()
        width = attention.width
        self.attention, self.attention_norm = attention, nn.LayerNorm(width)
        self.feed_forward, self.final_norm = mlp(width, FEED_FORWARD, width, activation=nn.GELU), nn.LayerNorm(width)

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        tokens = self.attention_norm(tokens + self.attention(tokens, positions))
        return self.final_norm(tokens + self.feed_forward(tokens))


def sinusoids(coordinates: Tensor, width: int) -> Tensor:
    """Position codes [N, width] of `coordinates` [N, axes]: for each axis, its sines and then its cosines."""
    waves = width // (2 * int(coordinates.shape[1]))
    angles = coordinates[..., None] * 10_000 ** -(torch.arange(waves, device=coordinates.device) / waves)
    return torch.cat([angles.sin(), angles.cos()], dim=2).flatten(1)


def static_size(level: Tensor) -> tuple[int, int]:
    """The rows and columns of a `level` [B, C, H, W] as plain numbers: constants of an exported graph."""
    return int(level.shape[2]), int(level.shape[3])


def cell_coordinates(level: Tensor) -> Tensor:
    """The row and column [H * W, 2] of each cell of a `level` [B, C, H, W]."""
    rows, columns = (torch.arange(n, device=level.device, dtype=torch.float32) for n in static_size(level))
    return torch.stack(torch.meshgrid(rows, columns, indexing="ij"), dim=2).flatten(0, 1)


def to_tokens(level: Tensor) -> Tensor:
    """A `level` [B, C, H, W] as tokens [B, H * W, C]."""
    rows, columns = static_size(level)
    return level.permute(0, 2, 3, 1).reshape(-1, rows * columns, int(level.shape[1]))


def to_map(tokens: Tensor, like: Tensor) -> Tensor:
    """`tokens` [B, H * W, C] as a map [B, C, H, W], with the sides of the map `like`."""
    return tokens.reshape(-1, *static_size(like), int(tokens.shape[2])).permute(0, 3, 1, 2)
