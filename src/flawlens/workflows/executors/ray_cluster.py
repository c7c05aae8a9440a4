"""Inspecting photos on the workers of a Ray cluster.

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
from flawlens.core.batching import batches
from flawlens.core.cpu_threads import cores
from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike
from flawlens.inspection.inspector import Inspector, Settings
from flawlens.inspection.read_photos import Photo
from flawlens.inspection.sightings import Outcome
from flawlens.media.image_ops import DEPTH_SETTING, one_thread_each
from flawlens.workflows.executors.ray_session import ray_session
from flawlens.workflows.executors.threads import Save
from flawlens.workflows.load import find_model, load

TASK_PHOTOS, TASK_BYTES = 256, 30_000_000  # a second or two of work, beside which Ray's own time is small
TRIES = 5  # of a task whose worker dies. By default a photo that kills it would be tried for ever


@dataclass(frozen=True)
class Job:
    """What every worker needs."""

    id: bytes  # by this alone a worker knows that it has loaded the models
    version: str = field(compare=False)
    settings: Settings = field(compare=False)
    models: dict[str, Any] = field(compare=False)  # Ray's references to their content, as `model` and `verify`
    input_size: int | None = field(compare=False)
    bit_depth: str = field(compare=False)


class Done(msgspec.Struct):
    """What a worker sends back for one task."""

    outcomes: list[Outcome] = []
    refusal: str | None = None


PackedPhotos = list[tuple[bytes, str, int, int]]  # each photo's path, name, page and size


def inspect_on_cluster(
    address: str,
    model: PathLike,
    verify: PathLike | None,
    input_size: int | None,
    settings: Settings,
    photos: Sequence[Photo],
    save: Save,
) -> Generator[list[Outcome], None, None]:
    """As `inspect_on_threads`, on the cluster at `address`. Close it, or read it to its end, to leave the cluster."""
    with ray_session(address):
        import ray

        named = {"model": model, "verify": verify}
        models = {name: ray.put(find_model(each).read_bytes()) for name, each in named.items() if each}
        plain = replace(settings, rules=None, fail_on=None)
        depth = os.environ.get(DEPTH_SETTING, "")
        job, finished = Job(os.urandom(16), flawlens.__version__, plain, models, input_size, depth), 0
        try:
            with closing(_results(job, photos)) as results:
                for done in results:
                    if done.refusal:
                        raise FlawlensError(done.refusal)
                    finished += len(done.outcomes)
                    yield save(done.outcomes)
        except ray.exceptions.RayError as error:
            place, cause = photos[min(finished, len(photos) - 1)].name, str(error).strip().splitlines()[-1]
            raise FlawlensError(
                f"The cluster failed at {place} or soon after: {cause} Run the command again to go on from there, "
                "without --cluster if it fails in the same place."
            ) from error


def _results(job: Job, photos: Sequence[Photo]) -> Generator[Done, None, None]:
    import ray
    import ray.data

    workers = max(1, int(ray.cluster_resources().get("CPU", 1)))
    tasks = [
        msgspec.msgpack.encode([(os.fsencode(each.path), each.name, each.page, each.file_size()) for each in group])
        for group in batches(photos, workers, Photo.file_size, TASK_PHOTOS, TASK_BYTES)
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
        done = _run_task(msgspec.msgpack.decode(row["task"], type=PackedPhotos), job)
    except FlawlensError as error:
        done = Done(refusal=f"On the worker {socket.gethostname()}: {error}")
    return {"done": msgspec.msgpack.encode(done)}


def _run_task(task: PackedPhotos, job: Job) -> Done:
    inspector, photos = _inspector(job), [Photo(Path(os.fsdecode(path)), name, page) for path, name, page, _ in task]
    for photo, (*_, size) in zip(photos, task, strict=True):
        if photo.file_size() != size:
            raise FlawlensError(
                f"{photo.path} is missing, or is another file. Every node needs the photos at the same path."
            )
    with one_thread_each():
        return Done([each for batch in batches(photos, 1, Photo.file_size) for each in inspector.inspect_photos(batch)])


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
        return Inspector(load(**paths, input_size=job.input_size, streams=cores()), job.settings)
