"""The trials by which sweep.py tests the constants of registration, video tracking and `compare`.

films:  a camera on a known path over labelled pictures, and parts that change in a fixture. The network finds the boxes
walks:  real hand-held frames, forth and back, with their labels as boxes. The way back should add no finding
pairs:  the twelve spots of `screws`, whose file names tell which pairs are right
parts:  pictures of five other kinds of part, and their retakes. Each side has some that the other lacks
flight: overlapping parts of drone photos, and the same parts with a small shift and turn
wear:   those spots at six times, through `compare`. Pits do not heal, so `not seen again` is wrong
retake: pictures, and the same with a shift, a turn, a zoom and noise. Every change but `unchanged` is wrong
erased: labelled defects, and retakes in which they are painted out. None should look the same
cracked: the same defects with a faint line of one pixel drawn through them, and retakes without it. None should either
"""

import json
import math
import random
import tempfile
from collections import Counter, defaultdict
from functools import cache, partial
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import cv2
import numpy as np
import pairing

import flawlens
from flawlens.core.boxes import area, enclose, iou, overlap_by
from flawlens.core.schemas.findings import Input
from flawlens.datasets.formats import read_dataset
from flawlens.inspection.association import (
    camera_motion,
    defect_history,
    photo_pairing,
    pixel_change,
    registration,
    texture,
)
from flawlens.inspection.association.registration import transform_points
from flawlens.inspection.association.track import corners
from flawlens.inspection.association.tracker import Tracker
from flawlens.inspection.sightings import Observation, observations_in
from flawlens.media.decoding import read_image
from flawlens.media.video import Frame


def register_plainly(moving, fixed, prefer_motion):
    """Switches off the rule that what moves outvotes what stands still."""
    return registration.register(moving, fixed)


VIDEO, PAIRING, COMPARE, PIXELS = "films walks", "pairs parts", "wear retake", "wear retake erased cracked"
CONSTANTS = {
    "inspection.association.registration": {
        "FAST_THRESHOLD": (VIDEO, 2, 20),
        "ORB_LEVELS": (VIDEO, 1, 6),
        "ORB_LEVEL_STEP": (VIDEO, 1.15, 1.6),
        "ORB_PATCH": (VIDEO, 15, 31),
        "ORB_BORDER": (VIDEO, 8, 31),
        "CORNER_SURPLUS": (VIDEO, 1, 8),
        "GRID_CELLS": (VIDEO, 1, 12),
        "RATIO_TEST": (VIDEO, 0.7, 0.9, 1.01),
        "INLIER_DISTANCE": (VIDEO, 1.5, 5),
        "MIN_INLIERS": (VIDEO, 3, 8, 20),
    },
    "inspection.association.camera_motion": {
        "register": (VIDEO, register_plainly),
        "FRAME_SIDE": (VIDEO, 320, 640),
        "FRAME_KEYPOINTS": (VIDEO, 150, 600),
        "KEYFRAME_DISTANCE": (VIDEO, 0.1, 0.4, math.inf),
        "MAX_KEYFRAMES": (VIDEO, 5, 4000),
        "PROBE_KEYPOINTS": (VIDEO, 12, 300),
        "KEYFRAMES_TRIED": (VIDEO, 0, 1, 10),
        "CAPTION_SHIFT": (VIDEO, -1, 0.002, 0.1),
    },
    "inspection.association.track": {
        "TEMPLATE_SIDE": (VIDEO, 8, 32),
        "TEMPLATE_RIM": (VIDEO, 0, 4),
        "TEMPLATE_SEARCH": (VIDEO, 0, 8),
        "TEMPLATE_OVERSAMPLING": (VIDEO, 1, 8),
        "TEMPLATE_CORRELATION": (VIDEO, -1, 0.5, 0.9),
        "MIN_SEEN_SHARE": (VIDEO, 0, 0.1, 0.4),
        "SHARPER_BY": (VIDEO, 1, 1.5, math.inf),
        "SHARPNESS_RIM": (VIDEO, 0, 16),
        "SHARPNESS_REACH": (VIDEO, 20, 10_000),
    },
    "inspection.association.tracker": {
        "TRACK_SLACK": (VIDEO, 0, 0.005, 0.03),
        "FRAME_EDGE": (VIDEO, 0, 0.01, 0.05),
        "TRACK_OVERLAP": (VIDEO, 0.2, 0.7),
        "OTHER_CLASS_IOU": (VIDEO, 0.3, 0.7, 2),
        "FRAGMENT_INSIDE": (VIDEO, 0.5, 0.9, 2),
        "LOST_SECONDS": (VIDEO, 0, 0.3, 3),
        "GONE_SECONDS": (VIDEO, 0.1, 1, math.inf),
        "MAX_OPEN_TRACKS": (VIDEO, 20, 20_000),
    },
    "inspection.association.photo_pairing": {
        "PHOTO_SIDE": ("parts", 480, 1200),
        "PHOTO_KEYPOINTS": ("parts", 300, 2000),
        "SHORTLIST": (PAIRING, 4, 8),
        "KEYPOINT_SHORTLIST": (PAIRING, 0, 1, 8),
        "VISUAL_WORDS": ("parts", 2**6, 2**16),
        "VOCABULARIES": ("parts", 1, 16),
        "MIN_BLOCKS": (PAIRING, 1, 5, 20),
        "RIVAL_MARGIN": ("pairs parts flight", 1, 1.5, 4),
        "RIVAL_DISTANCE": ("parts flight", 0.03, 0.3),
        "CONFIRMING_PAIRS": ("pairs", 0, 8, math.inf),
    },
    "inspection.association.texture": {
        "TEXTURE_AREA": (PAIRING, 60_000, 240_000),
        "DETAIL_SIGMA": (PAIRING, 1, 4),
        "NOISE_LEVEL": (PAIRING, 0.1, 3),
        "BLOCK_SIDE": (PAIRING, 24, 64),
        "PEAK_RATIO": (PAIRING, 1.3, 2.2),
        "BLOCK_TOLERANCE": (PAIRING, 0.5, 5),
    },
    "inspection.association.pixel_change": {
        "NOISE_SIGMA": (PIXELS, 0.5, 2),
        "NOISE_FACTOR": (PIXELS, 6, 12),
        "MIN_NOISE": (PIXELS, 0, 0.8),
        "EDGE_SHARE": (PIXELS, 0, 0.3),
        "MAX_DIFFERENCE": (PIXELS, 0, 4, 16),
    },
    "inspection.association.defect_history": {
        "HISTORY_SLACK": (COMPARE, 0, 0.005, 0.03),
        "HISTORY_OVERLAP": (COMPARE, 0.1, 0.7),
        "ABSORBED_INSIDE": (COMPARE, 0.5, 0.95, 2),
        "ASSESSED_INSIDE": (COMPARE, 0, 0.5, 0.99),
        "GROWTH_RATIO": (COMPARE, 1, 1.05, 1.3),
        "GROWTH_PIXELS": (COMPARE, 0, 2, 10),
    },
}
MODELS = {"steel": "steel", "blades": "blade", "screws": "screw"}
OTHER_PARTS = "steel", "blades", "boards", "commutators"
WIDTH, HEIGHT = FRAME = 640, 360
WINDOW = (0, 0, WIDTH, HEIGHT)
RATE = 10  # frames a second
CRACK_CONTRAST = 14  # grey levels

# The camera's (x, y, degrees, zoom) over a surface of 2400 x 800 pixels. Between two runs is a cut.
RUNS = (
    [(330, 200, 0, 1), (1300, 220, 0, 1)],  # a pan
    [(2060, 560, 0, 1), (1500, 480, 20, 1.2), (700, 300, -10, 0.95)],  # back to it, with a turn and a zoom
    [(1750, 560, 0, 1), (2050, 300, 0, 1)],  # a jump to a known place
)
STEP = 40  # pixels a frame

KEYPOINTS = {}  # a cache: by the constants that they depend on, and then by the identity of their pixels
PAIRS = {}  # a cache: by the identity of the photos


class Shot(NamedTuple):
    """A frame with its boxes and, in a film, the truth."""

    frame: Frame
    observations: list
    truths: list = ()  # for each observation, the label that it shows, or None
    to_surface: np.ndarray | None = None
    blurred: bool = False


def cached_by(*modules):
    """Caches a function until a constant of these modules changes. It takes its arguments by their identity."""

    def decorate(function):
        results = {}

        def cached(*arguments):
            values = [(name, value) for each in modules for name, value in vars(each).items() if name.isupper()]
            key = (*values, camera_motion.register, *map(id, arguments))
            if key not in results:
                results[key] = function(*arguments), arguments  # kept alive, so that no id is used again
            return results[key][0]

        return cached

    return decorate


def with_noise(pixels, rng):
    return np.clip(pixels + 2 * rng.standard_normal((*pixels.shape[:2], 1), np.float32), 0, 255).astype(np.uint8)


def camera_matrix(x, y, degrees, zoom, size):
    """From the surface to a picture of this size, whose middle is at (x, y)."""
    matrix = cv2.getRotationMatrix2D((float(x), float(y)), degrees, zoom)
    matrix[:, 2] += np.array(size) / 2 - (x, y)
    return np.vstack([matrix, [0, 0, 1]])


def taken_again(pixels, rng):
    """The picture with a shift, a turn, a zoom and noise, and the transform to it."""
    size = np.array(pixels.shape[1::-1])
    matrix = camera_matrix(*size * rng.uniform(0.42, 0.58, 2), rng.uniform(-3, 3), rng.uniform(1, 1.2), size)
    return with_noise(cv2.warpAffine(pixels, matrix[:2], size.tolist(), borderMode=cv2.BORDER_REPLICATE), rng), matrix


def mosaic(samples):
    """A surface of 2400 x 800 pixels from whole pictures at their own scale, and its labels."""
    height, width = samples[0].height, samples[0].width
    places = [(left, top) for top in range(0, 800, height) for left in range(0, 2400, width)]
    samples = [each for each in samples if (each.height, each.width) == (height, width) and len(each.labels)]
    pixels, labels = np.zeros((800 + height, 2400 + width, 3), np.uint8), []
    for (left, top), sample in zip(places, samples[:: len(samples) // len(places)], strict=False):
        pixels[top : top + height, left : left + width] = sample.read()
        labels += list(sample.labels.xyxy + (left, top) * 2)
    return pixels, np.array(labels)


def shoot(model, pixels, index, labels, to_surface, part=0, blurred=False):
    frame = Frame(pixels, index / RATE)
    observations, truths = observations_in(model(pixels), frame.time), []
    for each in observations:
        box = enclose(transform_points(corners(np.array(each.box)), to_surface))
        fits = iou(box, labels) * overlap_by(box, labels, 0.5)
        truths.append((part, int(fits.argmax())) if fits.any() else None)
    return Shot(frame, observations, truths, to_surface, blurred)


def film(model, samples, caption, rng):
    """Two frames in five are blurred."""
    (surface, labels), shots = mosaic(samples), []
    legs = (leg for run in RUNS for leg in pairwise(run))
    path = np.vstack([np.linspace(a, b, int(math.dist(a[:2], b[:2]) / STEP)) for a, b in legs])
    for index, place in enumerate(path):
        matrix, blurred = camera_matrix(*place, FRAME), index % 5 in (1, 2)
        pixels = cv2.warpAffine(surface, matrix[:2], FRAME, borderMode=cv2.BORDER_REFLECT)
        pixels = with_noise(cv2.blur(pixels, (7, 2)) if blurred else pixels, rng)
        if caption:
            cv2.putText(pixels, "2027-01-02 LINE 2 CAMERA 4", (30, 330), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255,) * 3, 2)
        shots.append(shoot(model, pixels, index, labels, np.linalg.inv(matrix), blurred=blurred))
    return shots


def fixture(model, samples, rng):
    """A still camera. Steel parts follow each other before one background, with 0.6 s between them."""
    background, shots = cv2.resize(samples[0].read(), FRAME), []
    for part, sample in enumerate(samples[5::34]):
        pixels = background.copy()
        pixels[80:280, 220:420] = sample.read()
        for _ in range(3):
            seen = with_noise(pixels, rng)
            inner = shoot(model, seen[80:280, 220:420], len(shots), sample.labels.xyxy, np.eye(3), part)
            moved = [each._replace(box=np.add(each.box, (220, 80) * 2).tolist()) for each in inner.observations]
            shots.append(Shot(Frame(seen, inner.frame.time), moved, inner.truths, np.eye(3)))
        empty = with_noise(background, rng)
        shots += [Shot(Frame(empty, (len(shots) + index) / RATE), [], [], np.eye(3)) for index in range(6)]
    return shots


def walk(folder):
    coco = json.loads((folder / "_annotations.coco.json").read_text())
    images = sorted(coco["images"], key=lambda each: each["file_name"])
    pictures = {each["id"]: read_image(folder / each["file_name"]) for each in images}
    labels = defaultdict(list)
    for each in coco["annotations"]:
        left, top, width, height = each["bbox"]
        labels[each["image_id"]].append(([left, top, left + width, top + height], str(each["category_id"])))
    shots = []
    for index, image in enumerate([*pictures, *reversed(pictures)]):
        observations = [Observation(box, 1.0, name, {}, False, index / RATE) for box, name in labels[image]]
        shots.append(Shot(Frame(pictures[image], index / RATE), observations))
    return shots


@cached_by(registration, camera_motion)
def poses_of(shots):
    camera, keypoints = camera_motion.Camera(), KEYPOINTS.setdefault(keypoint_settings(), {})
    for pixels in (shot.frame.pixels for shot in shots):
        if id(pixels) not in keypoints:
            keypoints[id(pixels)] = camera_motion.frame_keypoints(pixels, WINDOW)
    return [camera.locate(keypoints[id(shot.frame.pixels)]) for shot in shots]


def keypoint_settings():
    names = "FAST_THRESHOLD ORB_LEVELS ORB_LEVEL_STEP ORB_PATCH ORB_BORDER CORNER_SURPLUS GRID_CELLS"
    sizes = camera_motion.FRAME_SIDE, camera_motion.FRAME_KEYPOINTS
    return *sizes, *map(vars(registration).get, names.split())


def track(shots, poses):
    """The tracks, and how often a best observation was replaced."""
    tracker, thumbnails = Tracker(), 0
    for shot, pose in zip(shots, poses, strict=False):
        thumbnails += len(tracker.update(shot.frame, pose, shot.observations, WINDOW, assessed=True))
    return tracker.finish(), thumbnails


def score_films(films):
    """A finding stands for the label that its best observation shows. A label that no box shows does not count."""
    scores = Counter()
    for shots in films:
        poses = poses_of(shots)
        tracks, thumbnails = track(shots, poses)
        known = {
            id(each): (truth, shot)
            for shot in shots
            for each, truth in zip(shot.observations, shot.truths, strict=True)
        }
        best = [known[id(each.best)] for each in tracks]
        found = [truth for truth, _ in best if truth]
        shown = {truth for truth, _ in known.values() if truth}
        scores.update(
            found=len(set(found)),
            duplicates=len(found) - len(set(found)),
            lost=len(shown - set(found)),
            unlabelled=len(best) - len(found),
            doubtful=sum(each.doubtful for each in tracks),
            blurred=sum(shot.blurred for _, shot in best),
            thumbnails=thumbnails,
            maps=len({pose.map for pose in poses}),
            misplaced=misplaced(shots, poses),
        )
    return dict(scores)


def misplaced(shots, poses):
    """The frames whose middle is more than 10 pixels from where it belongs on its map."""
    origins, middle, count = {}, np.array(FRAME) / 2, 0
    for shot, pose in zip(shots, poses, strict=True):
        origin = origins.setdefault(pose.map, shot.to_surface @ np.linalg.inv(pose.to_map))
        error = transform_points(middle, origin @ pose.to_map) - transform_points(middle, shot.to_surface)
        count += bool(np.hypot(*error) > 10)
    return count


def score_walks(walks):
    """A new map means that the camera was lost."""
    scores = Counter()
    for shots in walks:
        poses = poses_of(shots)
        forth, both = (len(track(part, poses)[0]) for part in (shots[: len(shots) // 2], shots))
        scores.update(findings=forth, added=both - forth, maps=len({pose.map for pose in poses}))
    return dict(scores)


@cached_by(registration)
def keypoints_of(pixels, side, count):
    return registration.find_keypoints(pixels, side, count)


texture_of = cached_by(texture)(texture.find_texture)
register_once = cached_by(registration)(registration.register)
register_by_shift_once = cached_by(texture)(texture.register_by_shift)
match_texture_once = cached_by(texture)(texture.match_texture)


def score_pairs(inspections):
    """Each of the pairs of `inspections` maps its spots to their pixels. They are paired with names and without."""
    scores, rng = Counter(), random.Random(0)
    with mock.patch.multiple(
        photo_pairing,
        find_keypoints=keypoints_of,
        find_texture=texture_of,
        register=register_once,
        register_by_shift=register_by_shift_once,
        match_texture=match_texture_once,
    ):
        for sides, case in product(inspections, ("named", "hidden")):
            photos = [
                {spot: photo_pairing.SpotPhoto.of(Input(f"at_{spot}.jpg", "clear"), each[spot]) for spot in each}
                for each in sides
            ]
            counts = pairing.score(*photos, pairing.NAMES[case], rng)
            scores.update({f"{case} {name}": count for name, count in counts.items()})
    return dict(scores)


def score_same(defects):
    return {"defects": len(defects), "same": sum(pixel_change.looks_the_same(*each) for each in defects)}


read_once = cached_by()(defect_history._read)


def pair_once(old, new):
    key = tuple(map(id, [*old, *new]))
    if key not in PAIRS:
        PAIRS[key] = photo_pairing.pair_photos(old, new)
    return PAIRS[key]


def score_changes(series):
    scores = Counter(dict.fromkeys(("grown", "new", "not seen again", "unchanged", "not compared"), 0))
    with mock.patch.multiple(defect_history, _read=read_once, pair_photos=pair_once):
        for inspections in series:
            scores.update(defect.change for defect in defect_history.follow_defects(inspections)[0])
    return dict(scores)


def trials(data: Path) -> dict:
    """Each trial by its name. A trial prepares its pictures when it is first run."""
    scratch = tempfile.TemporaryDirectory()
    val = cache(lambda name: read_dataset(data / name).splits["val"])
    dates = pairing.screw_dates(data)

    def inspect(photos, model):
        return flawlens.inspect(photos, model, tempfile.mkdtemp(dir=scratch.name), report=False)

    @cache
    def films():
        rng, models = np.random.default_rng(0), {name: flawlens.load(model) for name, model in MODELS.items()}
        moving = [film(model, val(name), name != "steel", rng) for name, model in models.items()]
        return [*moving, fixture(models["steel"], val("steel"), rng)]

    @cache
    def walks():
        return [walk(folder) for folder in sorted((data / "walks").iterdir())]

    @cache
    def visits():
        """Each lacks two of the spots, so that some photos have no partner."""
        visits = [
            {spot: read_image(path) for place, (spot, path) in enumerate(dates[time].items()) if place // 2 != number}
            for number, time in enumerate((0, 12, 28, 34, 6))
        ]
        return list(pairwise(visits))

    @cache
    def parts():
        rng, inspections = np.random.default_rng(0), []
        good_bottles = sorted(data.glob("bottles/test/good/*"))
        for paths in good_bottles, *([each.path for each in val(name)] for name in OTHER_PARTS):
            pictures = list(enumerate(map(read_image, paths[:: len(paths) // 14][:14])))
            inspections.append((dict(pictures[:-2]), {spot: taken_again(each, rng)[0] for spot, each in pictures[2:]}))
        return inspections

    @cache
    def flight():
        rng, size, flights = np.random.default_rng(0), (1000, 750), [{}, {}]
        for path in sorted(data.glob("photos/DJI*")):
            pixels = read_image(path)
            for x, visit in product(range(700, 2700, 200), flights):
                matrix = camera_matrix(*rng.normal((x, 1000), 20), rng.uniform(-2, 2), 1, size)
                visit[f"{path.stem[-2:]}x{x}"] = with_noise(cv2.warpAffine(pixels, matrix[:2], size), rng)
        return [flights]

    @cache
    def wear():
        return [[inspect(list(dates[time].values()), "screw") for time in (10, 16, 22, 26, 30, 33)]]

    def defective(name):
        samples = [each for each in val(name) if len(each.labels)]
        samples.sort(key=lambda each: area(each.labels.xyxy).min())
        return samples[:15] + samples[15 :: len(samples) // 10]  # small defects test the rules in pixels

    def smallest_defects():
        for sample in (each for name in MODELS for each in defective(name)):
            yield sample.read(), sample.labels.xyxy[area(sample.labels.xyxy).argmin()].astype(int).tolist()

    @cache
    def erased():
        rng, defects = np.random.default_rng(0), []
        for pixels, box in smallest_defects():
            mask = np.zeros(pixels.shape[:2], np.uint8)
            mask[box[1] : box[3], box[0] : box[2]] = 1
            defects.append((pixels, box, *taken_again(cv2.inpaint(pixels, mask, 3, cv2.INPAINT_TELEA), rng)))
        return defects

    @cache
    def cracked():
        rng, defects = np.random.default_rng(0), []
        for pixels, box in smallest_defects():
            crack = np.zeros_like(pixels)
            crack[box[1] : box[3], (box[0] + box[2]) // 2] = CRACK_CONTRAST
            defects.append((cv2.subtract(pixels, crack), box, *taken_again(pixels, rng)))
        return defects

    def retake(name):
        rng, folder, samples = np.random.default_rng(0), Path(tempfile.mkdtemp(dir=scratch.name)), defective(name)
        for sample in samples:
            cv2.imwrite(str(folder / sample.path.name), taken_again(sample.read(), rng)[0][..., ::-1])
        return [inspect([each.path for each in samples], MODELS[name]), inspect(folder, MODELS[name])]

    retakes = cache(lambda: [retake(name) for name in MODELS])
    prepared = {
        "films": (score_films, films),
        "walks": (score_walks, walks),
        "pairs": (score_pairs, visits),
        "parts": (score_pairs, parts),
        "erased": (score_same, erased),
        "cracked": (score_same, cracked),
        "flight": (score_pairs, flight),
        "wear": (score_changes, wear),
        "retake": (score_changes, retakes),
    }
    return {name: partial(lambda score, prepare: score(prepare()), *each) for name, each in prepared.items()}
