"""Teach a flawnet that knows only upright pictures to give the same answers when they are turned.

The teacher sees each sample upright, and the student sees half of them turned. The student learns the teacher's
answers in place of the labels, and so keeps more of its accuracy. It makes the bundled `blade`.
"""

import argparse
import time
from pathlib import Path

import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn import functional
from torchvision.ops import complete_box_iou_loss

import flawlens
from flawlens.cli.scores import print_evaluation
from flawlens.core.files import make_folder
from flawlens.core.run_folder import CHECKPOINT
from flawlens.datasets.formats import read_dataset
from flawlens.datasets.marks import fingerprint
from flawlens.models.network import Network
from flawlens.reporting.progress import Progress
from flawlens.training.batches import CPU, Batch
from flawlens.training.checkpoints import load_checkpoint, load_weights, save_checkpoint
from flawlens.training.framing import choose_framing
from flawlens.training.learner import Learner, to_images
from flawlens.training.recipes import recipe_named
from flawlens.training.run import Plan, State
from flawlens.training.trainer import carry_out
from flawlens.workflows.load import find_weights, load

RECIPE = replace(recipe_named("default", "flawnet"), name="distilled", learning_rate=6e-4, quarter_turns=False)
KEPT = ("architecture", "options", "classes", "trained_on", "credit", "licence")  # of the teacher's card
FAINTEST = 0.02  # score of a cell whose box is learnt


def answer_when_turned(network: Network, images: Tensor) -> tuple[Tensor, Tensor]:
    """Its boxes and logits for the transposed images, put back in the order and the axes of the upright ones."""
    seen = network(images.transpose(2, 3).contiguous(memory_format=torch.channels_last))
    sizes = [level.shape[2:] for level in seen.maps]
    levels = torch.arange(seen.boxes.shape[1]).split([size.numel() for size in sizes])
    order = torch.cat([cells.view(size).T.flatten() for cells, size in zip(levels, sizes, strict=True)])
    return seen.boxes[:, order][..., [1, 0, 3, 2]], seen.logits[:, order]


class Student(Learner):
    teacher: Network

    def _losses(self, batch: Batch) -> dict[str, Tensor]:
        images = to_images(batch.pixels)
        with torch.autocast("cpu", torch.bfloat16, enabled=self._bf16):
            taught = self.teacher(images)
            if batch.seed % 2:
                boxes, logits = answer_when_turned(self.network, images)
            else:
                boxes, logits = (own := self.network(images)).boxes, own.logits
        scores = taught.logits.float().sigmoid()
        cells = (best := scores.amax(dim=2)) > FAINTEST
        total, outlines = best[cells].sum().clamp(min=1), complete_box_iou_loss(boxes[cells], taught.boxes[cells])
        return {
            "class": functional.binary_cross_entropy_with_logits(logits, scores, reduction="sum") / total,
            "box": self.recipe.box_weight * (outlines * best[cells]).sum() / total,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("teacher")
    parser.add_argument("start", help="the student's first weights")
    parser.add_argument("--epochs", type=int, default=7)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    dataset, card = read_dataset(arguments.data), load(arguments.teacher).card
    train, val = dataset.splits["train"], dataset.splits["val"]
    plan = Plan(
        framing=choose_framing(train, card.input_size),
        recipe=RECIPE,
        epochs=arguments.epochs,
        minutes=None,
        seed=1,
        data_fingerprint=fingerprint([train, val], dataset.classes),
        limits=[each for each in card.limits if "no clean pictures" not in each],  # training says that again
        **{key: getattr(card, key) for key in KEPT},
    )
    teacher, network = (load_weights(find_weights(each))[1] for each in (arguments.teacher, arguments.start))
    student = Student(network, RECIPE, CPU)
    student.teacher = teacher.eval().requires_grad_(False).to(memory_format=torch.channels_last)
    carry_out(plan, State(), student, train, val, make_folder(arguments.out), time.monotonic(), Progress(True))

    # Export again, as a model that knows turned pictures.
    stored, tensors = load_checkpoint(arguments.out / CHECKPOINT)
    plan = replace(plan, recipe=replace(RECIPE, quarter_turns=True))
    save_checkpoint(arguments.out / CHECKPOINT, plan, stored.state, tensors)
    print_evaluation(flawlens.train(arguments.data, out=arguments.out, resume=True).evaluation)


if __name__ == "__main__":
    main()
