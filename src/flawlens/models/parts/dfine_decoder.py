"""The D-FINE decoder (Peng et al., arXiv 2410.13842): the best cells become queries, which three layers refine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor, nn

from flawlens.models.network import Prediction
from flawlens.models.parts.box_refinement import BINS, refine_boxes
from flawlens.models.parts.deformable_attention import DeformableAttention, split_heads
from flawlens.models.parts.dense_prediction import init_prior_bias
from flawlens.models.parts.transformer import FEED_FORWARD, SelfAttention, cell_coordinates, mlp, static_size, to_tokens

LAYERS, QUERIES = 3, 300
FIXED_ANCHOR = 0.05  # D-FINE's side on the finest level, as a share of the input; it doubles with each level
ANCHOR_LIMITS = (0.01, 0.9)  # the logit of a side must stay where the sigmoid still has a slope
TOP_K = 4  # of an edge's bins, from which its quality is read

MakeActivation = Callable[[], nn.Module]


@dataclass
class DenoisingQueries:
    """Labels with noise on them, for training. See training/losses/denoising_queries.py."""

    class_id: Tensor  # [B, D], padded with -1
    boxes: Tensor  # [B, D, 4], as cxcywh
    group: Tensor  # [D]; a denoising query sees those of its own group, and the ordinary queries


@dataclass
class StageOutput:
    """The classes and boxes that one stage predicts for the queries. Index it by a slice of them."""

    logits: Tensor  # [B, Q, classes]
    boxes: Tensor  # [B, Q, 4] as cxcywh, in shares of the input
    edges: Tensor | None = None  # [B, Q, 4, BINS], the logits of offsets from the first stage's boxes

    def __getitem__(self, queries: slice) -> "StageOutput":
        edges = None if self.edges is None else self.edges[:, queries]
        return StageOutput(self.logits[:, queries], self.boxes[:, queries], edges)


@dataclass
class QueryPrediction(Prediction):
    """A transformer's prediction, with the earlier stages that its loss needs."""

    proposals: StageOutput
    stages: list[StageOutput]  # the first layer's plain boxes, then each layer's refinement of them
    denoised: list[StageOutput] = field(default_factory=list)  # the same stages, of the denoising queries


def _zero_init(layers: nn.Sequential) -> nn.Sequential:
    """A correction that starts at zero."""
    for parameter in layers[-1].parameters():
        nn.init.zeros_(parameter)
    return layers


def _logit(shares: Tensor) -> Tensor:
    return (shares.clamp(1e-5, 1) / (1 - shares).clamp(1e-5, 1)).log()


def _in_fp32(layer: nn.Module, x: Tensor) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):  # bf16 has too few digits for a box's edge
        return layer(x.float())


class QuerySelector(nn.Module):
    """Takes the best-scoring cells of the levels as queries [B, Q, width], and proposes a box for each.

    A proposal is a correction to its cell's square anchor. Unless they are `fixed_anchors`, the sides are stored.
    """

    def __init__(self, width: int, levels: int, classes: int, activation: MakeActivation, fixed_anchors: bool) -> None:
        super().__init__()
        self.width, self.fixed_anchors = width, fixed_anchors
        self.anchor_sides: Tensor
        self.register_buffer("anchor_sides", FIXED_ANCHOR * 2.0 ** torch.arange(levels), persistent=not fixed_anchors)
        self.embed = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))
        self.classes = init_prior_bias(nn.Linear(width, classes))
        self.box = _zero_init(mlp(width, width, width, 4, activation=activation))

    def fit_anchors(self, sides: Tensor) -> None:
        """Sort the labels' `sides` [N], in shares of the input, into equal groups. Each level takes one's median."""
        if len(sides) and not self.fixed_anchors:
            levels = len(self.anchor_sides)
            medians = sides.float().quantile((torch.arange(levels) + 0.5) / levels)
            self.anchor_sides.copy_(medians.clamp(*ANCHOR_LIMITS))

    def forward(self, levels: Sequence[Tensor]) -> tuple[Tensor, StageOutput]:
        tokens = torch.cat([to_tokens(level) for level in levels], dim=1)
        anchors = torch.cat([self._anchors(level, self.anchor_sides[index]) for index, level in enumerate(levels)])
        with torch.no_grad():  # only the chosen cells get a gradient, so they alone are computed again with one
            best = _in_fp32(self.classes, self.embed(tokens)).amax(dim=2)
            chosen = best.topk(min(QUERIES, len(anchors)), dim=1).indices
        queries = self.embed(tokens.gather(1, chosen[..., None].repeat(1, 1, self.width)))
        boxes = (self.box(queries).float() + anchors[chosen]).sigmoid()
        return queries, StageOutput(_in_fp32(self.classes, queries), boxes)

    @staticmethod
    def _anchors(level: Tensor, side: Tensor) -> Tensor:
        centres = ((cell_coordinates(level) + 0.5) / torch.tensor(static_size(level), device=level.device)).flip(1)
        return _logit(torch.cat([centres, side.expand_as(centres)], dim=1))


class DecoderLayer(nn.Module):
    """Self-attention, deformable attention on the levels, a gate and an MLP, with this layer's own heads."""

    def __init__(self, width: int, levels: int, classes: int, activation: MakeActivation) -> None:
        super().__init__()
        self.width, activated = width, partial(mlp, activation=activation)
        self.attention, self.attention_norm = SelfAttention(width), nn.LayerNorm(width)
        self.reading = DeformableAttention(width, levels)
        self.gate, self.gate_norm = _zero_init(mlp(2 * width, 2 * width)), nn.LayerNorm(width)
        self.feed_forward, self.final_norm = activated(width, FEED_FORWARD, width), nn.LayerNorm(width)
        self.classes = init_prior_bias(nn.Linear(width, classes))
        self.edges = _zero_init(activated(width, width, width, 4 * BINS))
        self.quality = _zero_init(activated(4 * (TOP_K + 1), 64, 1))

    def forward(
        self, queries: Tensor, positions: Tensor, boxes: Tensor, levels: Sequence[Tensor], visible: Tensor | None
    ) -> Tensor:
        queries = self.attention_norm(queries + self.attention(queries, positions, visible))
        read = self.reading(queries + positions, boxes, levels)
        keep, take = self.gate(torch.cat([queries, read], dim=2)).sigmoid().split(self.width, dim=2)
        queries = self.gate_norm(keep * queries + take * read)
        return self.final_norm(queries + self.feed_forward(queries))

    def quality_of(self, probabilities: Tensor) -> Tensor:
        """A correction [B, Q, 1] to every class's logit, from how peaked the edges are."""
        top = probabilities.topk(TOP_K, dim=3).values
        return _in_fp32(self.quality, torch.cat([top, top.mean(dim=3, keepdim=True)], dim=3).flatten(2))


class Decoder(nn.Module):
    """The selector and the layers, on that many `levels` of `width` channels. Every MLP has the `activation`."""

    def __init__(self, width: int, levels: int, classes: int, activation: MakeActivation, fixed_anchors: bool) -> None:
        super().__init__()
        self.proposer = QuerySelector(width, levels, classes, activation, fixed_anchors)
        self.hint_classes = nn.Embedding(classes, width)
        self.position = mlp(4, 2 * width, width, activation=activation)
        self.first_box = _zero_init(mlp(width, width, width, 4, activation=activation))
        self.layers = nn.ModuleList(DecoderLayer(width, levels, classes, activation) for _ in range(LAYERS))

    def forward(
        self, levels: Sequence[Tensor], denoising: DenoisingQueries | None = None
    ) -> tuple[StageOutput, list[StageOutput]]:
        """The proposals, and the stages. In each stage the `denoising` queries come before the others."""
        queries, proposals = self.proposer(levels)
        queries, boxes, visible = queries.detach().float(), proposals.boxes.detach(), None
        if denoising:
            group = torch.cat([denoising.group, denoising.group.new_full(queries.shape[1:2], -1)])
            visible = (group[:, None] == group) | (group == -1)
            embedded = self.hint_classes(denoising.class_id.clamp(min=0)) * (denoising.class_id >= 0)[..., None]
            queries, boxes = torch.cat([embedded, queries], dim=1), torch.cat([denoising.boxes, boxes], dim=1)
        return proposals, self._refine(queries, boxes, [split_heads(level) for level in levels], visible)

    def _refine(
        self, queries: Tensor, boxes: Tensor, levels: list[Tensor], visible: Tensor | None
    ) -> list[StageOutput]:
        stages: list[StageOutput] = []
        earlier: Tensor | float = 0.0
        edges: Tensor | float = 0.0
        for layer in self.layers:
            assert isinstance(layer, DecoderLayer)
            queries = layer(queries, self.position(boxes).clamp(-10, 10), boxes, levels, visible)
            logits = _in_fp32(layer.classes, queries)
            if not stages:
                stages.append(StageOutput(logits, (self.first_box(queries).float() + _logit(boxes)).sigmoid()))
            edges = layer.edges(queries + earlier).float().reshape(-1, int(queries.shape[1]), 4, BINS) + edges
            probabilities = edges.softmax(dim=3)
            stages.append(
                StageOutput(
                    logits + layer.quality_of(probabilities),
                    refine_boxes(stages[0].boxes.detach(), probabilities),
                    edges,
                )
            )
            boxes, earlier = stages[-1].boxes.detach(), queries.detach()
        return stages

    def class_layers(self) -> list[nn.Module]:
        """The layers with one row for each class."""
        heads = (each.classes for each in self.modules() if isinstance(each, QuerySelector | DecoderLayer))
        return [self.hint_classes, *heads]
