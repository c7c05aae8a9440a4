"""From the verdicts on a picture's tiles to how much of it was assessed.

A large photo is seen at several scales, of which only some suit the model. A scale counts if enough of its tiles are
familiar, and the finest that counts says where the gaps are.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from flawlens.core.array_types import Flags
from flawlens.core.boxes import BoxIndex, overlap_by
from flawlens.core.detections import Detections
from flawlens.runtime.quality import Fault, sharpness
from flawlens.runtime.tiling import View

FAMILIAR_SHARE = 0.4  # of a scale's tiles that show anything
CLEARLY_FAMILIAR = 0.76  # of the limit. Among many foreign tiles some just pass it, and must not carry their scale
CLEARLY_STRANGE = 1.5  # one tile in a hundred passes the limit by chance, and a photo may have thousands
MANY = 4
SAME_PLACE = 0.5  # of the smaller of two boxes
UNLIT = ("black", "blown out")


@dataclass(frozen=True)
class Coverage:
    levels: list[list[View]]  # the views by their scale, coarsest first
    sound: list[View]  # the views whose findings can be trusted; none if the picture is not assessable
    gaps: list[View]

    @property
    def faults(self) -> list[Fault]:
        """Those of the gaps, the commonest first."""
        counts = Counter(view.verdict.fault for view in self.gaps)
        return [fault for fault, _ in counts.most_common() if fault] or ["unfamiliar"]

    @property
    def suited_scales(self) -> set[float]:
        """Where none suits, the finest, which is that of the training pictures."""
        return {view.scale for view in self.sound} or {self.levels[-1][0].scale}

    def doubts(self, found: Detections, origin: tuple[int, int]) -> Flags:
        """Which findings no sound view had a part in. The views' pixels start at `origin` of the findings' picture."""
        if not self.sound or len(self.sound) == sum(map(len, self.levels)):
            return np.full(len(found), not self.sound)
        seen = Detections.concatenate([view.found for view in self.sound]).transform(offset=origin)
        index, doubts = BoxIndex(seen.xyxy, self.levels[-1][0].side), np.ones(len(found), bool)
        for row, box in enumerate(found.xyxy):
            near = seen[index.near(box)]
            doubts[row] = not overlap_by(near.xyxy[near.class_id == found.class_id[row]], box, SAME_PLACE).any()
        return doubts


def cover(views: Sequence[View], least_sharpness: float) -> Coverage:
    """The views are in the order of their scales, coarsest first."""
    by_scale = defaultdict(list)
    for view in views:
        by_scale[view.scale].append(view)
    levels = [_unless_blurred(level, least_sharpness) for level in by_scale.values()]
    if not (suited := [level for level in levels if _suits(level)]):
        return Coverage(levels, [], levels[0])

    sound = [view for level in suited for view in level if not view.verdict.fault or _near_miss(view, level)]
    context = np.array([view.window for view in sound if view.scale < suited[-1][0].scale]).reshape(-1, 4)
    trusted = set(sound)
    # Sky is plain. Where a coarser view shows it around a familiar part, it is background and no gap.
    gaps = [
        view
        for view in suited[-1]
        if view not in trusted
        and not (view.verdict.fault == "plain" and overlap_by(context, view.window, SAME_PLACE).any())
    ]
    if levels[-1] is not suited[-1]:
        gaps += [view for view in levels[-1] if view.verdict.fault in UNLIT]
    return Coverage(levels, sound, gaps)


def _unless_blurred(level: list[View], least_sharpness: float) -> list[View]:
    """Soft tiles may be familiar, as background. A picture that is soft all over is not."""
    if sharpness(view.verdict for view in level) >= least_sharpness:
        return level
    return [replace(view, verdict=view.verdict._replace(fault=view.verdict.fault or "blurred")) for view in level]


def _suits(level: Sequence[View]) -> bool:
    showing = [view.verdict for view in level if view.verdict.fault not in (*UNLIT, "plain")]
    limit = CLEARLY_FAMILIAR if len(level) >= MANY else 1
    return sum(not each.fault and each.strangeness <= limit for each in showing) >= max(
        1, FAMILIAR_SHARE * len(showing)
    )


def _near_miss(view: View, level: Sequence[View]) -> bool:
    return len(level) > 1 and view.verdict.fault != "blurred" and view.verdict.strangeness < CLEARLY_STRANGE
