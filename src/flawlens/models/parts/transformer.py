"""Transformer layers on sequences of tokens [B, N, C]."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

HEADS = 8
FEED_FORWARD = 512


def mlp(*widths: int, activation: Callable[[], nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers between these widths, with an activation after all but the last."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


class SelfAttention(nn.Module):
    """Positions are added to the queries and keys, and not to the values."""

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
        return functional.scaled_dot_product_attention(query, key, value, visible)


class EncoderLayer(nn.Module):
    def __init__(self, attention: SelfAttention) -> None:
        super().__init__()
        width = attention.width
        self.attention, self.attention_norm = attention, nn.LayerNorm(width)
        self.feed_forward, self.final_norm = mlp(width, FEED_FORWARD, width, activation=nn.GELU), nn.LayerNorm(width)

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        tokens = self.attention_norm(tokens + self.attention(tokens, positions))
        return self.final_norm(tokens + self.feed_forward(tokens))


def sinusoids(places: Tensor, width: int) -> Tensor:
    """Position codes [N, width] of coordinates [N, axes]: for each axis, its sines and then its cosines."""
    waves = width // (2 * int(places.shape[1]))
    angles = places[..., None] * 10_000 ** -(torch.arange(waves, device=places.device) / waves)
    return torch.cat([angles.sin(), angles.cos()], dim=2).flatten(1)


def sides_of(level: Tensor) -> tuple[int, int]:
    """Rows and columns as plain numbers, which makes them constants of an exported graph."""
    return int(level.shape[2]), int(level.shape[3])


def cell_places(level: Tensor) -> Tensor:
    """The row and column [H * W, 2] of each cell of a map."""
    rows, columns = (torch.arange(n, device=level.device, dtype=torch.float32) for n in sides_of(level))
    return torch.stack(torch.meshgrid(rows, columns, indexing="ij"), dim=2).flatten(0, 1)


def to_tokens(level: Tensor) -> Tensor:
    rows, columns = sides_of(level)
    return level.permute(0, 2, 3, 1).reshape(-1, rows * columns, int(level.shape[1]))


def to_map(tokens: Tensor, like: Tensor) -> Tensor:
    return tokens.reshape(-1, *sides_of(like), int(tokens.shape[2])).permute(0, 3, 1, 2)
