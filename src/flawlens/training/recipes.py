"""How a network is trained: optimiser, schedule, augmentation and loss weights."""

import math

import msgspec


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    batch_size: int = 16
    learning_rate: float = 2e-3
    weight_decay: float = 0.05
    warm_up: float = 0.03  # share of the run
    final_rate: float = 0.01  # share of the learning rate

    mosaic: float = 0.5  # share of the samples
    mosaic_until: float = 0.8  # share of the run
    zoom: float = 1.4  # the scale varies between 1 / zoom and zoom
    stretch: float = 1.15  # and the aspect ratio likewise
    shift: float = 0.1  # share of the input
    flip_across: float = 0.5
    flip_down: float = 0.5
    brightness: float = 0.3  # each of these is the largest relative change
    contrast: float = 0.3
    saturation: float = 0.4

    class_weight: float = 1.0
    box_weight: float = 2.5
    dfl_weight: float = 0.75
    domain_weight: float = 0.5

    def rate_at(self, progress: float) -> float:
        """The learning rate when this share of the run is done."""
        cosine = (1 + math.cos(math.pi * progress)) / 2
        warmth = min(1.0, 0.05 + progress / self.warm_up) if self.warm_up else 1.0
        return self.learning_rate * warmth * (self.final_rate + (1 - self.final_rate) * cosine)
