"""deim-n: "DEIM: DETR with Improved Matching for Fast Convergence" (Huang et al., arXiv 2412.04234), at size N.

The network is D-FINE-N: HGNetv2-B0, a hybrid encoder on strides 16 and 32, and the D-FINE decoder. What makes it DEIM
is its training: Dense O2O in training/batches.py, and the matchability-aware loss in training/losses/deim.py.
"""

from collections.abc import Callable, Sequence
from typing import Literal

from torch import Tensor, nn

from flawlens.models.network import Network
from flawlens.models.parts.box_refinement import cxcywh_to_xyxy
from flawlens.models.parts.dense_prediction import upsample2x
from flawlens.models.parts.dfine_decoder import Decoder, DenoisingQueries, QueryPrediction
from flawlens.models.parts.hybrid_encoder import Aifi, Fusion, conv_bn, separable_downsample
from flawlens.models.parts.timm_backbones import HGNET_WIDTHS, HgNet
from flawlens.models.parts.transformer import static_size

WIDTH = 128

Activation = Literal["silu", "relu"]  # the decoder's: DEIM's, or D-FINE's
Anchors = Literal["data", "fixed"]  # from the sizes of the labels, or D-FINE's
Pretraining = Literal["distilled", "imagenet"]  # what `--pretrained` means: pps-msdeim's start, or HGNetv2's weights


class HybridEncoder(nn.Module):
    """Applies `attention` to P5, and fuses it with P4, top-down and then bottom-up."""

    levels = 2

    def __init__(self, attention: nn.Module) -> None:
        super().__init__()
        self.narrow4, self.narrow5 = conv_bn(HGNET_WIDTHS[2], WIDTH), conv_bn(HGNET_WIDTHS[3], WIDTH)
        self.attention, self.lateral = attention, conv_bn(WIDTH, WIDTH)
        self.top_down = Fusion(WIDTH)
        self.shrink, self.bottom_up = separable_downsample(WIDTH, WIDTH), Fusion(WIDTH)

    def forward(self, levels: Sequence[Tensor]) -> list[Tensor]:
        p4, p5 = self.top_down_path(levels)
        return [p4, self.bottom_up(self.shrink(p4), p5)]

    def top_down_path(self, levels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """P4 with P5 merged into it, and P5, from the backbone's four `levels`."""
        p5 = self.lateral(self.attention(self.narrow5(levels[3])))
        return self.top_down(upsample2x(p5), self.narrow4(levels[2])), p5


class DeimN(Network):
    """A variant replaces the backbone's `block`, the encoder's `attention` or the whole `encoder`."""

    loss = "deim"
    fixed_input = True  # boxes are shares of the input, and the number of queries follows from its size

    def __init__(
        self,
        classes: int,
        block: Callable[[int, int], nn.Module] | None = None,
        attention: Callable[[int], nn.Module] = Aifi,
        encoder: Callable[[nn.Module], HybridEncoder] = HybridEncoder,
        *,
        activation: Activation = "silu",
        anchors: Anchors = "data",
        nms: bool = True,  # the paper needs none, but after a short run several queries still claim one defect
        pretraining: Pretraining = "distilled",
    ) -> None:
        super().__init__()
        self.classes, self.needs_nms, self.pretraining = classes, nms, pretraining
        self.backbone = HgNet(block)
        self.encoder = encoder(attention(WIDTH))
        nonlinearity = nn.SiLU if activation == "silu" else nn.ReLU
        self.decoder = Decoder(WIDTH, self.encoder.levels, classes, nonlinearity, fixed_anchors=anchors == "fixed")

    def forward(self, images: Tensor, denoising: DenoisingQueries | None = None) -> QueryPrediction:
        levels = self.backbone(images)
        proposals, stages = self.decoder(maps := self.encoder(levels), denoising)
        denoised = []
        if denoising:
            denoised = [stage[: len(denoising.group)] for stage in stages]
            stages = [stage[len(denoising.group) :] for stage in stages]
        boxes = cxcywh_to_xyxy(stages[-1].boxes) * images.new_tensor(static_size(images)[::-1] * 2)
        return QueryPrediction(boxes, stages[-1].logits, levels[1], maps, proposals, stages, denoised)

    def class_layers(self) -> list[nn.Module]:
        return self.decoder.class_layers()

    def fit_anchors(self, sides: Tensor) -> None:
        self.decoder.proposer.fit_anchors(sides)

    def backbone_to_distil(self) -> nn.Module | None:
        return self.backbone if self.pretraining == "distilled" else None

    def load_pretrained(self, examples: Tensor) -> None:
        self.backbone.load_pretrained()
