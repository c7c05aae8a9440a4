"""ResNets (He et al., arXiv 1512.03385) from timm, for those who would wait for a larger backbone."""

from torch import Tensor, nn

from flawlens.models.parts.pretrained import load_timm


class ResNet(nn.Module):
    def __init__(self, name: str) -> None:
        import timm  # it takes two seconds, which other backbones should not pay

        super().__init__()
        self.name = f"{name}.a1_in1k"
        self.stages = timm.create_model(self.name, features_only=True, out_indices=(2, 3, 4))
        self.widths: list[int] = self.stages.feature_info.channels()  # type: ignore[operator, union-attr]

    def forward(self, images: Tensor) -> list[Tensor]:
        """The maps at strides 8, 16 and 32."""
        return self.stages(images)

    def load_pretrained(self, examples: Tensor) -> None:
        load_timm(self.stages, self.name, "conv1.weight")
