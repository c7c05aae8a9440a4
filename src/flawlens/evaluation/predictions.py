"""Running a model on labelled pictures, for scoring."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from flawlens.core.array_types import Pixels
from flawlens.core.cpu_threads import cores, map_in_order
from flawlens.core.errors import UnreadablePictureError
from flawlens.datasets.dataset import Sample
from flawlens.datasets.embedded_images import picture_file
from flawlens.media.metadata import read_metadata
from flawlens.runtime.model import Model
from flawlens.runtime.nms import cap_faint
from flawlens.runtime.prediction import Prediction
from flawlens.runtime.scales import Tiling

MOST_FAINT_IN_PICTURE = 2000  # boxes in a picture; far more than average precision counts

Change = Callable[[Pixels, int], Pixels]  # of a picture, given its number


def predict_samples(
    model: Model,
    samples: Sequence[Sample],
    tile: Tiling = "auto",
    mm_per_px: float | None = None,
    change: Change | None = None,
) -> Iterator[Prediction]:
    """All that the `model` sees in each of the `samples`, however faintly, in their order.

    `tile` and `mm_per_px` are the options of `inspect`. `change` is applied to each picture first.
    """
    tile = model.task.sample_tiling or tile

    def predict(number: int) -> Prediction:
        sample, scale = samples[number], mm_per_px
        try:
            pixels = change(sample.read(), number) if change else sample.read()
        except UnreadablePictureError as error:
            return Prediction.refusal(model.card, error.reason)
        if model.card.mm_per_px and not scale:  # a model without a scale has no use for the photo's
            with picture_file(sample.path) as file:
                scale = read_metadata(file).mm_per_px
        [prediction] = model.predict([pixels], [scale], tile=tile)
        return _smaller(prediction)

    return map_in_order(predict, range(len(samples)), cores())


def _smaller(prediction: Prediction) -> Prediction:
    """Without its tiles and its faintest boxes, since all predictions stay in memory."""
    found, failed = cap_faint(prediction.found, MOST_FAINT_IN_PICTURE), list(map(_smaller, prediction.failed_views))
    return replace(prediction, found=found, coverage=None, failed_views=failed)
