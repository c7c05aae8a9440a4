"""Examining photos on the workers of a Ray cluster.

A worker reads the photos itself. The models travel to it, and the findings and the report's pictures travel back.
"""

import logging
import os
import socket
import tempfile
import warnings
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.core.steps import HANDFUL
from flawlens.inspection.inputs import Outcome
from flawlens.inspection.inspector import Inspector, Settings
from flawlens.inspection.photos import Photo, grouped
from flawlens.media.image_ops import DEPTH_SETTING, one_thread_each
from flawlens.reporting.gallery import Gallery, cut_out
from flawlens.workflows.executors.ray_session import ray_session
from flawlens.workflows.executors.resume_journal import Journal
from flawlens.workflows.load import find_model

TASK_PHOTOS, TASK_BYTES = 256, 30_000_000  # a second or two of work, beside which Ray's own time is small
TASKS_FOR_A_CORE = 4  # at least, so that the workers end together
TRIES = 5  # of a task whose worker dies. By default a photo that kills it would be tried for ever


@dataclass(frozen=True)
class Job:
    """What every worker needs."""

    id: bytes  # by this alone a worker knows that it has loaded the models
    version: str = field(compare=False)
    settings: Settings = field(compare=False)
    models: dict[str, Any] = field(compare=False)  # Ray's references to their content, by their names in `settings`
    bit_depth: str = field(compare=False)
    keeps_pictures: bool = field(compare=False)


class Done(msgspec.Struct):
    outcomes: list[Outcome] = []
    pictures: list[tuple[str, bytes]] = []
    refusal: str | None = None


Task = list[tuple[bytes, str, int, int]]  # each photo's path, name, page and size


def examine_on_cluster(
    address: str, settings: Settings, gallery: Gallery | None, photos: Sequence[Photo], journal: Journal
) -> Generator[list[Outcome], None, None]:
    """In their order. Close it, or read it to its end, to leave the cluster."""
    with ray_session(address):
        import ray

        named = {"model": settings.model, "verify": settings.verify}
        models = {name: ray.put(find_model(model).read_bytes()) for name, model in named.items() if model}
        plain = replace(settings, model="", verify=None, rules=None, fail_on=None)
        depth = os.environ.get(DEPTH_SETTING, "")
        job, finished = Job(os.urandom(16), flawlens.__version__, plain, models, depth, bool(gallery)), 0
        try:
            with closing(_results(job, photos)) as results:
                for done in results:
                    if done.refusal:
                        raise FlawlensError(done.refusal)
                    if gallery:
                        gallery.add(done.pictures)
                    finished += len(done.outcomes)
                    yield journal.record(done.outcomes)
        except ray.exceptions.RayError as error:
            place, cause = photos[min(finished, len(photos) - 1)].name, str(error).strip().splitlines()[-1]
            raise FlawlensError(
                f"The cluster failed at {place} or soon after: {cause} Run the command again to go on from there, "
                "without --cluster if it fails in the same place."
            ) from error


def _results(job: Job, photos: Sequence[Photo]) -> Generator[Done, None, None]:
    import ray
    import ray.data

    most = min(TASK_PHOTOS, len(photos) / (TASKS_FOR_A_CORE * ray.cluster_resources().get("CPU", 1)))
    tasks = [
        msgspec.msgpack.encode([(os.fsencode(each.path), each.name, each.page, each.size) for each in group])
        for group in grouped(photos, int(most), TASK_BYTES)
    ]
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    rows = ray.data.from_items([{"task": task} for task in tasks], override_num_blocks=len(tasks))
    rows.context.enable_progress_bars = False
    rows.context.execution_options.preserve_order = True
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        rows = rows.map(_work, fn_args=[job], num_cpus=1, max_retries=TRIES - 1)
    for row in rows.iter_rows():
        yield msgspec.msgpack.decode(row["done"], type=Done)


def _work(row: dict[str, bytes], job: Job) -> dict[str, bytes]:
    try:
        done = _carry_out(msgspec.msgpack.decode(row["task"], type=Task), job)
    except FlawlensError as error:
        done = Done(refusal=f"On the worker {socket.gethostname()}: {error}")
    return {"done": msgspec.msgpack.encode(done)}


def _carry_out(task: Task, job: Job) -> Done:
    inspector, photos = _inspector(job), [Photo(Path(os.fsdecode(path)), name, page) for path, name, page, _ in task]
    for photo, (*_, size) in zip(photos, task, strict=True):
        if photo.size != size:
            raise FlawlensError(
                f"{photo.path} is missing, or is another file. Every node needs the photos at the same path."
            )
    done = Done()
    examiner = inspector.examiner(
        (lambda *shown: done.pictures.extend(cut_out(*shown))) if job.keeps_pictures else None
    )
    with one_thread_each():
        done.outcomes = [outcome for handful in grouped(photos, HANDFUL) for outcome in examiner.photos(handful)]
    return done


@lru_cache(maxsize=1)
def _inspector(job: Job) -> Inspector:
    import ray

    if job.version != flawlens.__version__:
        raise FlawlensError(f"Flawlens is {flawlens.__version__} there, and {job.version} here. Install the same.")
    os.environ[DEPTH_SETTING] = job.bit_depth
    with tempfile.TemporaryDirectory() as scratch:
        paths: dict[str, Any] = {name: Path(scratch, f"{name}.onnx") for name in job.models}
        for name, path in paths.items():
            path.write_bytes(ray.get(job.models[name]))
        return Inspector(replace(job.settings, **paths))
