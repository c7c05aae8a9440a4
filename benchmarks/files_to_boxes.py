"""Time Flawlens and Ultralytics from JPEG files to boxes: same pictures, input size and cores, in one run.

Every set-up of the peer is tried on a few pictures. The fastest then take turns with Flawlens on all of them.
"""

import argparse
import itertools
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from peer_environment import HERE, WORK, peer_python, peer_variables
from peer_worker import FORMS
from worker import Contender

import flawlens
from flawlens.core.parallel import cores
from flawlens.workflows.load import find_model

PEER_MODELS, BATCHES = ("yolo11n", "yolo26n"), (1, 8)
TRIAL_PICTURES, FINALISTS = 32, 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos about as large as the model's input")
    parser.add_argument("--model", default="blade")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    card = flawlens.load(arguments.model).card
    photos = sorted(path for path in arguments.photos.iterdir() if path.suffix.lower() in (".jpg", ".jpeg"))
    # An exported batch has a fixed size, so the pictures must fill whole batches.
    photos = photos[: len(photos) - len(photos) % max(BATCHES)]
    if len(photos) < TRIAL_PICTURES:
        parser.error(f"{arguments.photos} needs at least {TRIAL_PICTURES} JPEG photos")

    python = peer_python()
    everything, few = _copy(photos, WORK / "photos"), _copy(photos[:TRIAL_PICTURES], WORK / "few" / "images")
    calibration = WORK / "few" / "data.yaml"
    calibration.write_text(
        json.dumps({"path": str(few.parent), "train": "images", "val": "images", "names": card.classes})
    )
    shared = {"size": card.input_size, "classes": len(card.classes), "calibration": str(calibration)}

    print(f"{_processor()}, {cores()} cores; {len(photos)} photos at {card.input_size} px; ms a picture")
    print(f"Flawlens {version('flawlens')}; peer: {_peer_versions(python)}\n\nTrials on {TRIAL_PICTURES} photos")
    trials: list[tuple[float, Contender]] = []
    for model, form, batch in itertools.product(PEER_MODELS, FORMS, BATCHES):
        setup = json.dumps({"model": model, "form": form, "batch": batch} | shared)
        command = [str(python), str(HERE / "peer_worker.py"), setup]
        peer = Contender(f"{model} {form} batch {batch}", command, peer_variables(), WORK)
        trials.append((min(peer.milliseconds(few) for _ in range(3)), peer))
        print(f"  {peer.name:34}{trials[-1][0]:7.2f}", flush=True)
        trials.sort(key=lambda trial: trial[0])
        if len(trials) > FINALISTS:
            trials.pop()[1].close()

    setup = json.dumps({"model": str(find_model(arguments.model).absolute())})
    command = [sys.executable, str(HERE / "flawlens_worker.py"), setup]
    ours = [
        Contender("flawlens", command, os.environ, WORK),
        Contender("flawlens on ONNX Runtime", command, os.environ | {"FLAWLENS_ENGINE": "onnxruntime"}, WORK),
    ]
    for contender in ours:
        contender.milliseconds(few)
    _final(ours, [peer for _, peer in trials], everything, arguments.rounds)


def _final(ours: list[Contender], peers: list[Contender], folder: Path, rounds: int) -> None:
    times: dict[Contender, list[float]] = {contender: [] for contender in [*ours, *peers]}
    for _, contender in itertools.product(range(rounds), times):
        times[contender].append(contender.milliseconds(folder))
    fastest_peer = min(statistics.median(times[peer]) for peer in peers)
    print(f"\n{rounds} interleaved rounds: median, range, and speed against the fastest peer")
    for contender, values in times.items():
        median = statistics.median(values)
        print(
            f"  {contender.name:34}{median:7.2f}  {min(values):.2f} to {max(values):.2f}  {fastest_peer / median:.2f}x"
        )
        contender.close()


def _copy(photos: list[Path], folder: Path) -> Path:
    """The peer repairs JPEGs in place and leaves caches beside them, so it gets copies."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for photo in photos:
        shutil.copyfile(photo, folder / photo.name)
    return folder


def _processor() -> str:
    details = Path("/proc/cpuinfo")
    lines = details.read_text().splitlines() if details.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    extensions = [flag for flag in ("avx2", "avx512_vnni", "amx_int8") if flag in fields.get("flags", "").split()]
    return ", ".join([fields.get("model name", platform.processor()), *extensions])


def _peer_versions(python: Path) -> str:
    installed = subprocess.run([python, "-m", "pip", "freeze"], capture_output=True, text=True, check=True).stdout
    wanted = ("ultralytics==", "torch==", "openvino==", "onnxruntime==")
    return ", ".join(line.replace("==", " ") for line in installed.split() if line.startswith(wanted))


if __name__ == "__main__":
    main()
