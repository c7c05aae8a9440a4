"""Where two classes claim one box, it is one finding, graded by the graver."""

import numpy as np
import pytest

from flawlens.core.schemas.findings import Rule
from flawlens.inspection.read_photos import Photo
from flawlens.inspection.rules import grade
from flawlens.media.video import VideoFile
from tests.scenes import RED, TrueBoxes, inspector, surface, video_outcome, write_video
from tests.support import save

MILD, GRAVE = Rule(classes="red", severity=1), Rule(classes="green", severity=3, action="Repair")


class AlsoGreen(TrueBoxes):
    """Takes each red shape for a green one too, with this confidence."""

    def __init__(self, confidence):
        super().__init__(128)
        self.confidence = confidence

    def __call__(self, pixels):
        outputs = super().__call__(pixels)
        outputs.scores[..., 1] = self.confidence
        return outputs


def findings(confidence, kind, folder):
    pixels = surface(128, 128, np.random.default_rng(0))
    pixels[40:80, 40:80] = RED
    if kind == "photo":
        return inspector(AlsoGreen(confidence)).inspect_photos([Photo(save(folder / "a.png", pixels), "a")])[0].findings
    clip = VideoFile(write_video(folder / "a.mp4", [pixels] * 5))
    return video_outcome(AlsoGreen(confidence), clip).findings


@pytest.mark.parametrize("kind", ["photo", "video"])
@pytest.mark.parametrize(
    ("confidence", "rules", "expected"),
    [
        (0.6, [MILD, GRAVE], ("green", 3, {"red": 0.9})),
        (0.6, [MILD], ("green", None, {"red": 0.9})),  # no rule covers it, which fails every gate
        (0.6, [Rule(severity=2)], ("red", 2, {"green": 0.6})),
        (0.6, [], ("red", None, {"green": 0.6})),
        (0.4, [MILD, GRAVE], ("red", 1, {})),  # below its threshold
    ],
)
def test_the_gravest_class_that_reached_its_threshold_decides(tmp_path, kind, confidence, rules, expected):
    [finding] = (grade(each, rules) for each in findings(confidence, kind, tmp_path))
    assert (finding.class_name, finding.severity, finding.other_classes) == expected
