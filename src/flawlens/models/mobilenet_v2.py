"""mobilenet-v2: timm's MobileNetV2 (Sandler et al., arXiv 1801.04381), a rival in Table 5 of ED Net's paper."""

from torch import Tensor

from flawlens.models.parts.patch_classifier import PatchNetwork
from flawlens.models.parts.pretrained import load_timm

NAME, HIDDEN = "mobilenetv2_100.ra_in1k", 1280


class MobileNetV2(PatchNetwork):
    """A patch classifier for that number of defect `classes`."""

    starts_pretrained = True

    def __init__(self, classes: int) -> None:
        import timm  # it takes two seconds, which other architectures should not pay

        super().__init__(classes, HIDDEN)
        self.backbone = timm.create_model(NAME, num_classes=0)

    def extract_features(self, grey: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        last, (early,) = self.backbone.forward_intermediates(grey.repeat(1, 3, 1, 1), indices=[2])  # type: ignore[operator]
        return early, last, last.mean(dim=(2, 3))

    def load_pretrained(self, examples: Tensor) -> None:
        load_timm(self.backbone, NAME, "conv_stem.weight")
