"""Object detection: the network gives many candidate boxes, each with a score for every class."""

from flawlens.core.detections import Detections
from flawlens.runtime import nms
from flawlens.runtime.engines.interface import Outputs
from flawlens.runtime.tasks.base import Task


class BoxesTask(Task):
    """A detector. Its card says whether the candidates go through NMS."""

    def decode(self, outputs: Outputs, width: int, height: int, min_confidence: float) -> Detections:
        voters = nms.candidates(outputs, self.card.classes, width, height, nms.VOTER_SHARE * min_confidence)
        return nms.nms(voters, min_confidence) if self.card.needs_nms else voters[voters.confidence >= min_confidence]
