"""Backbones from timm: HGNetv2-B0 and the ResNets."""

from collections.abc import Callable

from torch import Tensor, nn

from flawlens.models.parts.pretrained import load_timm

HGNET_NAME = "hgnetv2_b0.ssld_stage2_ft_in1k"
HGNET_WIDTHS = (64, 256, 512, 1024)  # at strides 4, 8, 16 and 32


class HgNet(nn.Module):
    """HGNetv2-B0, which gives maps at strides 4 to 32. `block(inputs, outputs)` replaces every HG block."""

    def __init__(self, block: Callable[[int, int], nn.Module] | None = None) -> None:
        import timm  # it takes two seconds, which other architectures should not pay

        super().__init__()
        published = timm.create_model(HGNET_NAME)
        # The names are timm's, so that its weights load as they are.
        self.stem = published.get_submodule("stem")
        self.stages = nn.ModuleList(published.get_submodule("stages").children())
        if block:
            for stage, inputs, outputs in zip(self.stages, (16, *HGNET_WIDTHS), HGNET_WIDTHS, strict=False):
                count = len(list(stage.get_submodule("blocks").children()))
                stage.blocks = nn.Sequential(*(block(outputs if i else inputs, outputs) for i in range(count)))

    def forward(self, images: Tensor) -> list[Tensor]:
        levels = [self.stem(images)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        return levels[1:]

    def load_pretrained(self) -> None:
        """Fetch timm's weights, for the layers that have not been replaced."""
        load_timm(self, HGNET_NAME, "stem.stem1.conv.weight")


class ResNet(nn.Module):
    """The ResNet (He et al., arXiv 1512.03385) with this `name` in timm: a larger backbone for flawnet."""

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
        """Fetch timm's weights. The `examples` are not used."""
        load_timm(self.stages, self.name, "conv1.weight")
