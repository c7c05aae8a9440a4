"""The loss of a patch classifier."""

from torch import Tensor
from torch.nn import functional

from flawlens.models.parts.patch_classifier import PatchPrediction
from flawlens.training import distributed
from flawlens.training.batches import Batch


def patch_loss(prediction: PatchPrediction, batch: Batch, smoothing: float) -> dict[str, Tensor]:
    """Cross-entropy with smoothed labels. A patch without a label is `normal`, the last class."""
    logits = prediction.logits[:, 0]
    losses = functional.cross_entropy(
        logits, batch.class_id[:, 0] % logits.shape[1], reduction="sum", label_smoothing=smoothing
    )
    return {"class": losses / distributed.count(len(logits))}
