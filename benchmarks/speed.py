"""Time Flawlens against Ultralytics: same pictures, input size and cores, taking turns in one run.

For each row, the peer's set-ups are tried on a few pictures, and the fastest three then take turns with Flawlens.
"""

import argparse
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import cv2
from peer_environment import HERE, WORK, peer_python, peer_variables, peer_versions
from peer_worker import FORMS, Setup
from video import film
from worker import Worker

import flawlens
from flawlens.core.cpu_threads import describe_machine

PEER_MODELS, BATCHES, FINALISTS = ("yolo11n", "yolo26n"), (1, 8), 3
FEW, FRAMES = 32, 240
PEER_ON_STEEL, PEER_ON_BLADES = 71.2, 50.1  # quoted for a trained YOLO11n; the one timed here is untrained
FIRST_RUN = ", with nothing cached"
ROWS = ("folder", "small", "single", "tiles", "video", "commands")

Source = tuple[Path, int]  # and how many pictures it has
Times = dict[str, list[float]]


class Match:
    def __init__(self, rounds: int) -> None:
        self.rounds, self.python = rounds, peer_python()
        self.ours = Worker([sys.executable, HERE / "flawlens_worker.py"], os.environ, WORK)

    def in_process(self, task: str, models: Sequence[str], setups: Sequence[Setup], few: Source, all_: Source) -> Times:
        peer = Worker([self.python, HERE / "peer_worker.py"], peer_variables(), WORK)
        trials = {}
        for setup in setups:
            peer.ask("export", setup, _calibration(setup))
            trials[setup] = min(peer.milliseconds(task, setup, *few) for _ in range(3))
            print(f"  trial of {setup!s:34}{trials[setup]:8.2f}", flush=True)
        for model in models:
            self.ours.milliseconds(task, model, *all_)  # compiles it for every shape
        turns = {model: partial(self.ours.milliseconds, task, model, *all_) for model in models}
        for setup in sorted(trials, key=trials.__getitem__)[:FINALISTS]:
            turns[f"peer: {setup}"] = partial(peer.milliseconds, task, setup, *all_)
        times = self.take_turns(turns, self.rounds)
        peer.close()
        return times

    def commands(self, models: Sequence[str], setups: Sequence[Setup], source: Path) -> tuple[Times, Times]:
        """From the start of the process to its end: ms, and peak MB."""
        uncached = os.environ | {"FLAWLENS_CACHE": os.devnull}
        commands = {
            name: (["flawlens", "inspect", source, "--model", model], Path(sys.executable), variables)
            for model in models
            for name, variables in ((model, os.environ), (model + FIRST_RUN, uncached))
        }
        peer = Worker([self.python, HERE / "peer_worker.py"], peer_variables(), WORK)
        for setup in setups:
            weights = peer.ask("export", setup, _calibration(setup))[0]
            arguments = [f"model={weights}", f"source={source}", f"batch={setup.batch}", "device=cpu", "save=False"]
            commands[f"peer: {setup}"] = ["yolo", "detect", "predict", *arguments], self.python, peer_variables()
        peer.close()
        peaks: Times = {name: [] for name in commands}

        def run(name: str) -> float:
            (program, *arguments), python, variables = commands[name]
            command = [sys.executable, HERE / "measured.py", python.with_name(program), *arguments]
            done = subprocess.run(command, env=variables, cwd=WORK, capture_output=True, check=True)
            code, seconds, peak = map(float, done.stdout.split())
            if code not in (0, 3):
                raise SystemExit(f"{name} failed.")
            peaks[name].append(round(peak))
            return 1000 * seconds

        return self.take_turns({name: partial(run, name) for name in commands}, min(self.rounds, 3)), peaks

    def take_turns(self, turns: Mapping[str, Callable[[], float]], rounds: int) -> Times:
        times: Times = {name: [] for name in turns}
        for _, name in itertools.product(range(rounds), turns):
            times[name].append(round(turns[name](), 3))
        return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with steel, blades and photos")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS), help="of the peer")
    parser.add_argument("--blade", nargs="+", default=["blade", "blade-tiny"], help="models for 640 px")
    parser.add_argument("--steel", nargs="+", default=["steel", "steel-tiny"], help="models for 224 px")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=WORK / "speed.json", help="for every timing")
    arguments = parser.parse_args()
    match, data, blade, results = Match(arguments.rounds), arguments.data, arguments.blade, {}
    print(machine := f"{describe_machine()}; {peer_versions()}")

    def setups(height: int, width: int, classes: int, batches: Sequence[int] = (1,)) -> list[Setup]:
        kinds = itertools.product(PEER_MODELS, arguments.forms, batches)
        return [Setup(*kind, height, width, classes) for kind in kinds]

    def record(title: str, times: Times, quoted: float = PEER_ON_BLADES) -> None:
        medians = {name: statistics.median(values) for name, values in times.items()}
        best = min(value for name, value in medians.items() if name.startswith("peer"))
        print(f"{title}: median, range, ratio to the best peer, mAP50 on val")
        for name, values in times.items():
            scores = None if name.startswith("peer") else flawlens.load(name.removesuffix(FIRST_RUN)).card.scores
            spread, accuracy = (
                f"{min(values):.2f} to {max(values):.2f}",
                f"{100 * scores.map50:.1f}" if scores else f"({quoted})",
            )
            print(f"  {name:40}{medians[name]:8.2f}  {spread:20}{best / medians[name]:6.2f}x  {accuracy}", flush=True)
        results[title] = times

    blades, steel = (sorted(data.glob(f"{each}/*.jpg")) for each in ("blades/train/images", "steel/JPEGImages"))
    photos, few = _copy(blades, "photos"), _copy(blades[:: len(blades) // FEW][:FEW], "few/images")
    if "folder" in arguments.rows:
        record("640 px, ms a photo", match.in_process("folder", blade, setups(640, 640, 3, BATCHES), few, photos))
    if "small" in arguments.rows:
        sources = _copy(steel[: 2 * FEW], "few-small"), _copy(steel, "small")
        record(
            "224 px, ms a photo",
            match.in_process("folder", arguments.steel, setups(224, 224, 6, BATCHES), *sources),
            PEER_ON_STEEL,
        )
    if "single" in arguments.rows:
        some = _copy(blades[::4], "some")
        record("one at a time, ms a photo", match.in_process("single", blade, setups(640, 640, 3), few, some))
    if "tiles" in arguments.rows:
        sources = _large(data, 1), _large(data, 4)
        record("16 megapixels, ms a photo", match.in_process("tiles", blade, setups(640, 640, 3), *sources))
    if "video" in arguments.rows:
        sources = _video(blades, FEW), _video(blades, FRAMES)
        kinds = setups(384, 640, 3, BATCHES)
        record("1080p, ms a frame", match.in_process("video", blade, kinds, *sources))
        record("1080p with camera motion, ms a frame", match.in_process("moving_camera", blade, kinds, *sources))
    if "commands" in arguments.rows:
        kinds, one, some = setups(640, 640, 3), next(few[0].iterdir()), _copy(blades[::16], "some")[0]
        record("start to the first result, ms", match.commands(blade, kinds, one)[0])
        record("peak MB", match.commands(blade, kinds, some)[1])
    match.ours.close()
    arguments.out.write_text(json.dumps({"machine": machine, "rows": results}, indent=1) + "\n")


def _copy(photos: list[Path], name: str) -> Source:
    """The peer repairs JPEGs in place, so it gets copies. An exported batch has a fixed size, which they must fill."""
    shutil.rmtree(folder := WORK / name, ignore_errors=True)
    folder.mkdir(parents=True)
    for photo in (photos := photos[: len(photos) - len(photos) % max(BATCHES)]):
        shutil.copyfile(photo, folder / photo.name)
    return folder, len(photos)


def _large(data: Path, count: int) -> Source:
    """The largest photo, and its mirror images."""
    (folder := WORK / f"large-{count}").mkdir(exist_ok=True)
    pixels = cv2.imread(str(max(data.glob("photos/**/*.[jJ][pP][gG]"), key=lambda path: cv2.imread(str(path)).size)))
    for index, version in enumerate([pixels, *(cv2.flip(pixels, way) for way in (0, 1, -1))][:count]):
        cv2.imwrite(str(folder / f"{index}.jpg"), version)
    return folder, count


def _video(photos: list[Path], frames: int) -> Source:
    film(photos[:: len(photos) // 12], (1920, 1080), frames, 30, path := WORK / f"video-{frames}.mp4")
    return path, frames


def _calibration(setup: Setup) -> Path:
    names, home = [str(index) for index in range(setup.classes)], WORK / "few"
    (home / "data.yaml").write_text(json.dumps({"path": str(home), "train": "images", "val": "images", "names": names}))
    return home / "data.yaml"


if __name__ == "__main__":
    main()
