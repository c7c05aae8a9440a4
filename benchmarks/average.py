"""Average the weights of a fine-tuned run with those that it started from, and export the result as a new run.

The average keeps much of what each has learnt (Wortsman et al., arXiv 2109.01903).
"""

import argparse
from pathlib import Path

import flawlens
from flawlens.cli.print_evaluation import print_evaluation
from flawlens.core.files import make_folder
from flawlens.core.output_folders import CHECKPOINT
from flawlens.training.checkpoints import load_checkpoint, load_weights, save_checkpoint
from flawlens.workflows.load import find_weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("start", help="the model that the run was started from")
    parser.add_argument("run", type=Path, help="a finished run, with its checkpoint")
    parser.add_argument("--share", type=float, default=0.5, help="of the run in the average")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    stored, tensors = load_checkpoint(arguments.run / CHECKPOINT)
    for name, start in load_weights(find_weights(arguments.start))[1].state_dict().items():
        if start.is_floating_point():
            tensors[f"average/{name}"] = start.lerp(tensors[f"average/{name}"], arguments.share)
    save_checkpoint(make_folder(arguments.out) / CHECKPOINT, stored.plan, stored.state, tensors)
    print_evaluation(flawlens.train(arguments.data, out=arguments.out, resume=True).evaluation)  # it only exports


if __name__ == "__main__":
    main()
