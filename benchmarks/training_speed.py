"""Time training on `steel` against Ultralytics' YOLO11n from scratch, at 224 px on the same cores, in turn."""

import argparse
import csv
import itertools
import json
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from peer_environment import HERE, WORK, peer_python, peer_variables, peer_versions
from worker import Worker

import flawlens
from flawlens.core.cpu_threads import describe_machine

SIZE, PEER_EPOCHS = 224, 40
PEER_MAP50 = 0.712  # quoted for its 40 epochs, in case fewer are run


def train(data: Path, *options: object) -> tuple[float, Path]:
    """The seconds of the whole command, with its checks and its export."""
    shutil.rmtree(out := WORK / "training-run", ignore_errors=True)
    started, command = time.perf_counter(), [sys.executable, "-m", "flawlens", "train", data, "--out", out, *options]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - started, out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steel", type=Path)
    parser.add_argument("--peer-epochs", type=int, default=PEER_EPOCHS, help="with fewer, its time is extrapolated")
    parser.add_argument("--epochs", type=int, default=28, help="of flawnet")
    arguments = parser.parse_args()
    print(f"{describe_machine()}; {peer_versions()}")
    shutil.rmtree(copy := WORK / "steel-yolo", ignore_errors=True)
    flawlens.convert_data(arguments.steel, "yolo", copy)
    pictures = len(list(copy.glob("train/images/*")))
    peer = Worker([peer_python(), HERE / "peer_worker.py"], peer_variables(), WORK)
    theirs, seconds = peer.ask("train", copy / "data.yaml", arguments.peer_epochs, SIZE)
    peer.close()
    epoch = statistics.median(theirs["epoch_seconds"])
    whole = seconds + (PEER_EPOCHS - arguments.peer_epochs) * epoch
    print(f"peer: {pictures / epoch:.0f} pictures/s, mAP50 {100 * theirs['map50']:.1f} after {arguments.peer_epochs}")
    print(f"epochs in {seconds:.0f} s, so {whole:.0f} s for {PEER_EPOCHS}", flush=True)

    with (train(arguments.steel, "--arch", "yolo11n", "--epochs", 3)[1] / "history.csv").open(
        encoding="utf-8-sig"
    ) as file:
        rows = list(csv.DictReader(file))
    pairs = [(before, row) for before, row in itertools.pairwise(rows) if not before["mAP50"]]
    epochs, spent = (sum(float(row[key]) - float(before[key]) for before, row in pairs) for key in ("epoch", "seconds"))
    print(f"yolo11n: {pictures * epochs / spent:.0f} pictures/s, {epoch * epochs / spent:.2f}x", flush=True)

    seconds, out = train(arguments.steel, "--epochs", arguments.epochs)
    map50 = json.loads((out / "evaluation.json").read_text())["map50"]
    target = max(PEER_MAP50, theirs["map50"])
    ratio = f"{whole / seconds:.2f}x" if map50 >= target else f"short of {100 * target:.1f}"
    print(f"flawnet, pretrained: mAP50 {100 * map50:.1f} after {arguments.epochs} epochs in {seconds:.0f} s, {ratio}")


if __name__ == "__main__":
    main()
