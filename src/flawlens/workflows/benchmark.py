"""How fast a model is on this computer."""

import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from flawlens.core.cpu_threads import cores, describe_machine, map_in_order
from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, write_bytes
from flawlens.datasets.synthetic import draw_plate
from flawlens.inspection.inspector import Inspector, Settings
from flawlens.inspection.read_photos import Photo
from flawlens.media.decoding import picture_size
from flawlens.media.find_inputs import find_inputs, is_picture
from flawlens.media.image_ops import encode_jpeg, one_thread_each, resize
from flawlens.runtime.engines.select import engine_name
from flawlens.workflows.load import load, model_name

REAL_TIME = 15  # pictures a second: DFELD-YOLO's bar
MAX_PHOTOS, MIN_TIMINGS, MAX_SECONDS = 64, 3, 3600


class Benchmark(msgspec.Struct, frozen=True):
    """One model's speed and memory, as `benchmark --json` prints them."""

    model: str
    machine: str
    engine: str
    pictures: str  # what was timed
    latency_ms: float  # the median, from a file to its findings, one at a time
    slow_latency_ms: float  # the 95th percentile
    pictures_per_second: float  # with every core busy
    peak_mb: int | None  # of this process so far; Windows does not say
    real_time: bool


def benchmark(
    model: PathLike, photos: PathLike | None = None, *, input_size: int | None = None, seconds: float = 6
) -> Benchmark:
    """Measure a model's latency, throughput and memory on this computer.

    Args:
        model: a bundled model's name, a run folder or an .onnx file.
        photos: a photo or a folder. By default a drawn plate, as large as the model's training pictures.
        input_size: as in `inspect`.
        seconds: about how long to measure. Half is for the latency, and half for the throughput.

    Returns:
        The latency in milliseconds, the pictures a second, and the peak memory in MB.
    """
    if not 0 < seconds <= MAX_SECONDS:
        raise FlawlensError(f"--seconds must be above 0 and at most {MAX_SECONDS}, not {seconds:g}.")
    with tempfile.TemporaryDirectory() as scratch:
        paths = [_drawn_photo(model, Path(scratch))] if photos is None else _photos_in(photos)
        by_size = {picture_size(path): path for path in paths}
        size = "{}x{}".format(*next(iter(by_size)))
        warm_up = list(by_size.values())[:3]
        latencies = sorted(map(_timer(model, input_size, 1, warm_up), _cycle_for(paths, seconds / 2)))
        timer = _timer(model, input_size, cores(), warm_up)
        started = time.perf_counter()
        with one_thread_each():
            count = len(list(map_in_order(timer, _cycle_for(paths, seconds / 2), cores(), 2 * cores())))
        rate = count / (time.perf_counter() - started)
    return Benchmark(
        model=model_name(model),
        machine=describe_machine(),
        engine=engine_name(),
        pictures=f"a drawn plate of {size}" if photos is None else f"{len(paths)} of your photos, the first of {size}",
        latency_ms=round(1000 * statistics.median(latencies), 2),
        slow_latency_ms=round(1000 * latencies[len(latencies) * 95 // 100], 2),
        pictures_per_second=round(rate, 2),
        peak_mb=_peak_mb(),
        real_time=rate >= REAL_TIME,
    )


def _drawn_photo(model: PathLike, folder: Path) -> Path:
    side = round(load(model).card.picture_size.median)
    pixels = resize(draw_plate(["scratches"], 1).pixels, side, side)
    write_bytes(folder / "plate.jpg", encode_jpeg(pixels))
    return folder / "plate.jpg"


def _photos_in(source: PathLike) -> list[Path]:
    paths = list(filter(is_picture, find_inputs([Path(source)])[1]))
    if not paths:
        raise FlawlensError(f"There are no photos in {source}. To time a video, inspect it.")
    return paths[:MAX_PHOTOS]


def _timer(model: PathLike, input_size: int | None, streams: int, warm_up: list[Path]) -> Callable[[Path], float]:
    inspector = Inspector(load(model, input_size=input_size, streams=streams), Settings())

    def seconds(path: Path) -> float:
        started = time.perf_counter()
        entry = inspector.inspect_photos([Photo(path, path.name)])[0].input
        if not entry.width:
            raise FlawlensError(f"{path} cannot be timed. {entry.reason}")
        return time.perf_counter() - started

    for path in warm_up:  # the model is compiled for the first shape, and again for any other
        seconds(path)
    return seconds


def _cycle_for(paths: list[Path], seconds: float) -> Iterator[Path]:
    end = time.perf_counter() + seconds
    for count, path in enumerate(itertools.cycle(paths)):
        if count >= MIN_TIMINGS and time.perf_counter() > end:
            return
        yield path


def _peak_mb() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
