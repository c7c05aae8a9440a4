"""deim-n: "DEIM: DETR with Improved Matching for Fast Convergence" (Huang et al., arXiv 2412.04234), at size N.

The network is D-FINE-N: HGNetv2-B0, a hybrid encoder on strides 16 and 32, and the D-FINE decoder. What makes it DEIM
is its training: Dense O2O in training/batches.py, and the matchability-aware loss in training/losses/deim.py.
"""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from flawlens.models.network import Network
from flawlens.models.parts.box_refinement import to_corners
from flawlens.models.parts.dense_prediction import doubled
from flawlens.models.parts.dfine_decoder import Decoder, Hints, QueryPrediction
from flawlens.models.parts.hybrid_encoder import Aifi, Fusion, halving, linear
from flawlens.models.parts.timm_backbones import WIDTHS, HgNet
from flawlens.models.parts.transformer import sides_of

WIDTH = 128


class HybridEncoder(nn.Module):
    levels = 2

    def __init__(self, attention: nn.Module) -> None:
        super().__init__()
        self.narrow4, self.narrow5 = linear(WIDTHS[2], WIDTH), linear(WIDTHS[3], WIDTH)
        self.attention, self.lateral = attention, linear(WIDTH, WIDTH)
        self.top_down = Fusion(WIDTH)
        self.shrink, self.bottom_up = halving(WIDTH, WIDTH), Fusion(WIDTH)

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        p4, p5 = self.merge_downwards(levels)
        return [p4, self.bottom_up(self.shrink(p4), p5)]

    def merge_downwards(self, levels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        p5 = self.lateral(self.attention(self.narrow5(levels[3])))
        return self.top_down(doubled(p5), self.narrow4(levels[2])), p5


class DeimN(Network):
    needs_nms = False
    fixed_input = True  # boxes are shares of the input, and the number of queries follows from its size

    def __init__(
        self,
        classes: int,
        block: Callable[[int, int], nn.Module] | None = None,
        attention: Callable[[int], nn.Module] = Aifi,
        encoder: Callable[[nn.Module], HybridEncoder] = HybridEncoder,
    ) -> None:
        super().__init__()
        self.classes = classes
        self.backbone = HgNet(block)
        self.encoder = encoder(attention(WIDTH))
        self.decoder = Decoder(WIDTH, self.encoder.levels, classes)

    def forward(self, images: Tensor, hints: Hints | None = None) -> QueryPrediction:
        levels = self.backbone(images)
        proposals, stages = self.decoder(maps := self.encoder(levels), hints)
        hinted = []
        if hints:
            hinted = [stage[: len(hints.group)] for stage in stages]
            stages = [stage[len(hints.group) :] for stage in stages]
        boxes = to_corners(stages[-1].boxes) * images.new_tensor(sides_of(images)[::-1] * 2)
        return QueryPrediction(boxes, stages[-1].logits, levels[1], maps, proposals, stages, hinted)

    def class_layers(self) -> list[nn.Module]:
        return self.decoder.class_layers()

    def load_pretrained(self, examples: Tensor) -> None:
        self.backbone.load_pretrained()
