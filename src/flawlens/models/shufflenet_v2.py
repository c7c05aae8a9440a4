"""shufflenet-v2: torchvision's ShuffleNetV2 1.0x (Ma et al., arXiv 1807.11164), a rival in ED Net's Table 5."""

from torch import Tensor, nn

from flawlens.models.parts.patch_classifier import PatchNetwork

HIDDEN = 1024


class ShuffleNetV2(PatchNetwork):
    """A patch classifier for that number of defect `classes`. It always starts from random weights."""

    def __init__(self, classes: int) -> None:
        from torchvision.models import shufflenet_v2_x1_0  # slow to import, which other architectures should not pay

        super().__init__(classes, HIDDEN)
        published = shufflenet_v2_x1_0(weights=None)
        self.to_stride_8 = nn.Sequential(published.conv1, published.maxpool, published.stage2)
        self.to_stride_32 = nn.Sequential(published.stage3, published.stage4, published.conv5)

    def extract_features(self, grey: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        early = self.to_stride_8(grey.repeat(1, 3, 1, 1))
        last = self.to_stride_32(early)
        return early, last, last.mean(dim=(2, 3))
