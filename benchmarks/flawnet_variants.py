"""flawnet with one part of a paper put in, or one thing about its training changed."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from flawlens.models.fdc_yolo import Hfm
from flawlens.models.flawnet import FlawNet, Head, separable
from flawlens.models.gsdd_net import QualityHead
from flawlens.models.network import to_images
from flawlens.models.parts.conv import Conv
from flawlens.models.parts.dense_prediction import DensePrediction, cell_geometry, distances_to_boxes, flatten_levels
from flawlens.models.parts.timm_backbones import ResNet
from flawlens.models.parts.yolo_head import expected_distances
from flawlens.training.batches import Batch
from flawlens.training.losses.deim import GAMMA
from flawlens.training.losses.dense import dense_loss
from flawlens.training.losses.task_aligned_assigner import assign
from flawlens.training.trainer import Trainer


class HighFrequencies(FlawNet):
    """FDC-YOLO's HFM at stride 8, between the backbone and the neck, where it spoils no pretrained layer."""

    def __init__(self, classes: int) -> None:
        super().__init__(classes)
        self.hfm = Hfm(self.backbone.widths[0], 8)

    def forward(self, images: Tensor) -> DensePrediction:
        first, *others = self.backbone(images)
        return self.predict([self.hfm(first, images), *others])


class Lossless(FlawNet):
    """DFELD-YOLO's space-to-depth in place of the neck's two strided layers."""

    def __init__(self, classes: int) -> None:
        super().__init__(classes)
        self.neck.shrink3, self.neck.shrink4 = (
            nn.Sequential(nn.PixelUnshuffle(2), Conv(256, 64, activation=nn.ReLU)) for _ in range(2)
        )


class WithP2(FlawNet):
    """PPS-MSDeim's level at stride 4."""

    def __init__(self, classes: int) -> None:
        super().__init__(classes)
        self.narrow, self.p2_head = Conv(64, 32, activation=nn.ReLU), Head(separable(32), 32, classes)

    def forward(self, images: Tensor) -> DensePrediction:
        levels = [self.backbone.stem(images)]
        for stage in self.backbone.blocks:
            levels.append(stage(levels[-1]))
        maps = list(self.neck(levels[2:]))
        maps.insert(0, levels[1] + functional.interpolate(self.narrow(maps[0]), scale_factor=2.0))
        logits, distances = zip(
            *(head(x) for head, x in zip([self.p2_head, *self.heads], maps, strict=True)), strict=True
        )
        centres, strides = cell_geometry(logits, (4, 8, 16, 32))
        boxes = distances_to_boxes(centres, flatten_levels(distances).clamp(max=6).exp() * strides)
        return DensePrediction(boxes, flatten_levels(logits), levels[2], maps, centres, strides)


class WithLqe(FlawNet):
    """GSDD-Net's head, with the bins that its quality is read from."""

    def __init__(self, classes: int) -> None:
        super().__init__(classes)
        self.heads = nn.ModuleList(QualityHead(64, classes) for _ in range(3))

    def predict(self, levels: list[Tensor]) -> DensePrediction:
        maps = list(self.neck(levels))
        seen = [head(x) for head, x in zip(self.heads, maps, strict=True)]
        logits, bins, probabilities = (
            torch.cat([getattr(x, key) for x in seen], 1) for key in ("logits", "bins", "probabilities")
        )
        centres, strides = cell_geometry(maps)
        boxes = distances_to_boxes(centres, expected_distances(probabilities) * strides)
        return DensePrediction(boxes, logits, levels[0], maps, centres, strides, bins)

    def class_layers(self) -> list[nn.Module]:
        return [head.classes.last for head in self.heads]


class Taught(FlawNet):
    """For `Distilling`: it keeps its coarsest map, and has a layer that turns that into the teacher's."""

    def __init__(self, classes: int) -> None:
        super().__init__(classes)
        self.imitate = nn.Conv2d(self.backbone.widths[-1], 2048, 1)

    def predict(self, levels: list[Tensor]) -> DensePrediction:
        self.coarsest = levels[-1]
        return super().predict(levels)


class Distilling(Trainer):
    """A quarter of each batch also goes through a pretrained ResNet-50, whose last map the backbone imitates."""

    def __init__(self, *arguments) -> None:
        super().__init__(*arguments)
        self.teacher = ResNet("resnet50").requires_grad_(False).to(self.device, memory_format=torch.channels_last)
        self.teacher.load_pretrained(torch.empty(0))

    def loss_terms(self, batch: Batch) -> dict[str, Tensor]:
        terms, some = super().loss_terms(batch), len(batch.pixels) // 4
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            wanted, own = self.teacher(to_images(batch.pixels[:some]))[-1], self.network.coarsest[:some]
            own = self.network.imitate(own)
        return terms | {"imitation": 2 * (1 - functional.cosine_similarity(own.float(), wanted.float())).mean()}


class MatchabilityAware(Trainer):
    """DEIM's class loss on the cells."""

    def loss_terms(self, batch: Batch) -> dict[str, Tensor]:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            prediction = self.network(to_images(batch.pixels))
        assigned, logits = assign(prediction, batch), prediction.logits
        places = assigned.picture, assigned.cell, assigned.class_id
        target, weight = torch.zeros_like(logits), logits.detach().sigmoid() ** GAMMA
        target[places], weight[places] = assigned.quality**GAMMA, 1
        loss = functional.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
        return dense_loss(prediction, batch, self.recipe) | {"class": loss / assigned.quality.sum().clamp(min=1)}
