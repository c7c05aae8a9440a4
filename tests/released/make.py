"""Makes the files beside this one, from drawn plates. Run it with the source of commit 515da0b on PYTHONPATH."""

import os
import shutil
from pathlib import Path

import cv2
from flawlens.datasets.drawn import DEFECTS, draw_plate
from flawlens.inspection.deciding import Comment, Confirm, Draw, Finish, Merge, Reject, Relabel, Resize
from flawlens.workflows.reviewing import decide

import flawlens
from flawlens.models import ed_net
from flawlens.training import loop, trainer

WORK = Path("/tmp/released")  # findings.json and review.json store this path
CLASSES, CUT_OFF_STEP = list(DEFECTS), 294


def save(name, plate):
    (WORK / name).parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(WORK / name), plate.pixels[..., 0], [cv2.IMWRITE_JPEG_QUALITY, 80])


def draw():
    for index in range(64):  # every fourth plate is good
        name = f"data/{'train' if index < 48 else 'val'}/{index:02}"
        save(f"{name}.jpg", plate := draw_plate(CLASSES[index % 4 :][:1], 100 + index))
        for kind, (a, b, c, d) in plate.labels:
            line = CLASSES.index(kind), (a + c) / 400, (b + d) / 400, (c - a) / 200, (d - b) / 200
            (WORK / f"{name}.txt").write_text(" ".join(map(str, line)) + "\n")
    (WORK / "data/data.yaml").write_text(f"train: train\nval: val\nnames: {CLASSES}\n")
    for seed, name in enumerate(["confirmed", "rejected", "relabelled", "resized", "commented", "merged", "untouched"]):
        save(f"photos/{name}.jpg", draw_plate([CLASSES[1 + seed % 2]], seed))
    for seed, name in enumerate(["drawn", "good"]):
        save(f"photos/{name}.jpg", draw_plate([], seed))
    video = cv2.VideoWriter(str(WORK / "photos/video.avi"), cv2.VideoWriter_fourcc(*"mp4v"), 10, (200, 200))
    for _ in range(8):
        video.write(draw_plate(["patches"], 20).pixels)
    video.release()


def train():
    def save_checkpoint(path, plan, state, tensors, write=trainer.save_checkpoint):
        if plan.architecture == "flawnet-tiny" and state.step == CUT_OFF_STEP:  # what a kill at this step would leave
            (WORK / "cut-off").mkdir()
            write(WORK / "cut-off" / path.name, plan, state, tensors)

    trainer.save_checkpoint, loop.CHECKPOINT_SECONDS = save_checkpoint, 0
    detector = {"arch": "flawnet-tiny", "options": {"width": 16}, "input_size": 128, "pretrained": False}
    flawlens.train(WORK / "data", **detector, epochs=100, credit="Drawn plates.", out=WORK / "run")
    ed_net.STEM, ed_net.WIDEST, ed_net.HIDDEN = 16, 16, 16  # at its real width it has 3.4 million parameters
    flawlens.train(WORK / "data", arch="ed-net", epochs=40, out=WORK / "classifier")
    (WORK / "classifier/weights.safetensors").unlink()


def inspect_and_review():
    flawlens.inspect(WORK / "photos", WORK / "run", WORK / "results", mm_per_px=0.5, report=False)
    inspection = flawlens.inspect(WORK / "photos", WORK / "run", out := WORK / "reviewed", mm_per_px=0.5)
    first = {each.sightings[0].path: each.id for each in reversed(inspection.findings)}
    for kind, path, *more in [
        (Confirm, "confirmed.jpg"),
        (Reject, "rejected.jpg"),
        (Relabel, "relabelled.jpg", "stain"),
        (Resize, "resized.jpg", (20, 30, 120, 190)),
        (Comment, "commented.jpg", "Look again"),
        (Confirm, "video.avi"),
    ]:
        decide(out, inspection.id, kind(path, first[path], *more))
    decide(out, inspection.id, Draw("merged.jpg", "dent", (5, 5, 25, 25)))
    decide(out, inspection.id, Merge("merged.jpg", first["merged.jpg"], into="R-007"))
    decide(out, inspection.id, Draw("drawn.jpg", "dent", (10, 10, 40, 30)))
    for path in "confirmed.jpg", "rejected.jpg", "drawn.jpg", "good.jpg":
        decide(out, inspection.id, Finish(path))


WORK.mkdir()
draw()
train()
inspect_and_review()
os.environ["FLAWLENS_ENGINE"] = "onnxruntime"  # the rest is by OpenVINO, whose INT8 boxes differ by some pixels
flawlens.inspect(WORK / "photos", WORK / "run", WORK / "results-onnxruntime", report=False)
shutil.copytree(WORK, Path(__file__).parent, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.png"))
