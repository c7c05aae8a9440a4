"""Train a flawnet further, towards the mean prediction of finished ones in place of the labels, which may be noisy.

The first teacher is also the starting point, and the result is an average of its weights and the student's. All must
have been trained on this data. The bundled `steel` starts from its result.
"""

import argparse
import time
from pathlib import Path

import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn import functional
from torchvision.ops import complete_box_iou_loss

from flawlens.cli.print_evaluation import print_evaluation
from flawlens.core.files import make_folder
from flawlens.core.output_folders import CHECKPOINT, MODEL, WEIGHTS
from flawlens.datasets.formats import read_dataset
from flawlens.evaluation.metrics import Evaluation
from flawlens.models.network import Network, to_images
from flawlens.reporting.progress import Progress
from flawlens.training.batches import CPU, Batch
from flawlens.training.checkpoints import load_checkpoint, load_weights
from flawlens.training.input_size_choice import choose_layout
from flawlens.training.recipes import recipe_named
from flawlens.training.run_state import Plan, State
from flawlens.training.run_training import run_training
from flawlens.training.trainer import Trainer
from flawlens.workflows.load import find_weights, load

# The teachers know the plain training pictures by heart, so the samples stay mixed to the end.
RECIPE = replace(recipe_named("default", "flawnet"), name="distilled", learning_rate=2e-3)
RECIPE = replace(RECIPE, mixup=0.3, mixup_until=1, mosaic_until=1)
KEPT = ("architecture", "options", "classes", "trained_on", "credit", "licence")  # of the first teacher's card
STUDENT_SHARE = 0.3  # of the weights. Alone, the student takes plain steel for pitted
FAINTEST = 0.02  # score of a cell whose box is learnt


def teacher_prediction(teacher: Network, images: Tensor, flipped: list[int]) -> tuple[Tensor, Tensor]:
    """Its boxes and scores for the images, which it is shown flipped along these axes."""
    seen = teacher(images.flip(flipped))
    sizes, boxes = [level.shape[2:] for level in seen.maps], seen.boxes.clone()
    levels = torch.arange(boxes.shape[1]).split([size.numel() for size in sizes])
    order = torch.cat([x.view(1, 1, *size).flip(flipped).flatten() for x, size in zip(levels, sizes, strict=True)])
    for axis in flipped:
        low, high = 3 - axis, 5 - axis
        boxes[..., [low, high]] = images.shape[axis] - boxes[..., [high, low]]
    return boxes[:, order], seen.logits[:, order].float().sigmoid()


class Student(Trainer):
    teachers: list[Network]

    def loss_terms(self, batch: Batch) -> dict[str, Tensor]:
        images, flips = to_images(batch.pixels), [[], [2], [3], [2, 3]]
        with torch.autocast("cpu", torch.bfloat16, enabled=self.bf16):
            own = self.network(images)
            predictions = [
                teacher_prediction(each, images, flips[(batch.seed >> 2 * n) % 4])
                for n, each in enumerate(self.teachers)
            ]
        boxes, scores = map(torch.stack, zip(*predictions, strict=True))
        weights = scores.amax(dim=3, keepdim=True) + 1e-6
        boxes, scores = (boxes * weights).sum(dim=0) / weights.sum(dim=0), scores.mean(dim=0)
        cells = (best := scores.amax(dim=2)) > FAINTEST
        total, outlines = best[cells].sum().clamp(min=1), complete_box_iou_loss(own.boxes[cells], boxes[cells])
        return {
            "class": functional.binary_cross_entropy_with_logits(own.logits, scores, reduction="sum") / total,
            "box": self.recipe.box_weight * (outlines * best[cells]).sum() / total,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("teachers", nargs="+")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    splits, card = read_dataset(arguments.data).splits, load(arguments.teachers[0]).card
    plan = Plan(
        layout=choose_layout(splits["train"], card.input_size),
        recipe=RECIPE,
        epochs=arguments.epochs,
        minutes=None,
        seed=1,
        data_fingerprint="",
        limits=[each for each in card.limits if "no clean pictures" not in each],  # training says that again
        **{key: getattr(card, key) for key in KEPT},
    )
    network, *teachers = (load_weights(find_weights(each))[1] for each in [arguments.teachers[0], *arguments.teachers])
    student = Student(network, RECIPE, CPU)
    student.teachers = [each.eval().requires_grad_(False).to(memory_format=torch.channels_last) for each in teachers]
    first, state, train, val = arguments.out / "student", State(), splits["train"], splits["val"]

    def finish(folder: Path) -> Evaluation:
        return run_training(plan, state, student, train, val, folder, time.monotonic(), Progress(True))

    if (first / MODEL).exists():
        state = load_checkpoint(first / CHECKPOINT)[0].state
    else:
        finish(make_folder(first))
    start, end = teachers[0].state_dict(), load_weights(first / WEIGHTS)[1].state_dict()
    blend = {name: x.lerp(end[name], STUDENT_SHARE) if x.is_floating_point() else x for name, x in start.items()}
    student.ema.network.load_state_dict(blend)
    print_evaluation(finish(arguments.out))


if __name__ == "__main__":
    main()
