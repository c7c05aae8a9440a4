"""The loss of a patch classifier."""

from torch import Tensor
from torch.nn import functional

from flawlens.models.parts.patch_classifier import PatchPrediction
from flawlens.training import distributed
from flawlens.training.batches import Batch
from flawlens.training.recipes import Recipe


def patch_loss(prediction: PatchPrediction, batch: Batch, recipe: Recipe) -> dict[str, Tensor]:
    """Cross-entropy with the `recipe`'s label smoothing. A patch with no label in the `batch` is `normal`."""
    logits = prediction.logits[:, 0]
    losses = functional.cross_entropy(
        logits, batch.class_id[:, 0] % logits.shape[1], reduction="sum", label_smoothing=recipe.label_smoothing
    )
    return {"class": losses / distributed.all_reduce_count(len(logits))}
