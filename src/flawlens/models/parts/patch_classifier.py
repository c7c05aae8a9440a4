"""The base class of the patch classifiers: their grey input, and their prediction as one box."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from flawlens.core.boxes import PATCH_SIDE
from flawlens.models.network import Network, Prediction

LUMA = (0.299, 0.587, 0.114)
GREY_STD = 0.1  # of the greys in a patch. Dividing by its own would make plain grain look like a defect


@dataclass
class PatchPrediction(Prediction):
    """One box, the whole patch. Its logits [B, 1, classes + 1] end with that of `normal`."""

    def scores(self) -> Tensor:
        """The likeliest defect scores the probability that the patch is not normal, and the others in proportion."""
        probabilities = self.logits.softmax(dim=2)
        defects = self.logits[..., :-1]
        return (1 - probabilities[..., -1:]) * (defects - defects.amax(dim=2, keepdim=True)).exp()


class PatchNetwork(Network):
    """Classifies a patch as one of `classes` defects or as `normal`, from `hidden` features."""

    needs_nms = False
    fixed_input = True
    patch_side = PATCH_SIDE
    task = "patch_class"
    loss = "patch_class"

    def __init__(self, classes: int, hidden: int) -> None:
        super().__init__()
        self.defects, self.normal = nn.Linear(hidden, classes), nn.Linear(hidden, 1)

    def extract_features(self, grey: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From patches [B, 1, H, W]: an early map, the last one, and the features [B, hidden] to classify them by."""
        raise NotImplementedError

    def forward(self, images: Tensor) -> PatchPrediction:
        grey = (images * images.new_tensor(LUMA).view(3, 1, 1)).sum(dim=1, keepdim=True)
        early, last, hidden = self.extract_features((grey - grey.mean(dim=(2, 3), keepdim=True)) / GREY_STD)
        logits = torch.cat([self.defects(hidden), self.normal(hidden)], dim=1)[:, None].float()
        whole = torch.zeros_like(logits[..., :1]) + logits.new_tensor([0, 0, PATCH_SIDE, PATCH_SIDE])
        return PatchPrediction(whole, logits, early, [last])

    def class_layers(self) -> list[nn.Module]:
        return [self.defects]
