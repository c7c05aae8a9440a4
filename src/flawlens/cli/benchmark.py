from typing import Annotated

import typer

from flawlens.cli.common_options import InferenceSize, Json, Model


def benchmark(
    model: Model,
    photos: Annotated[
        str | None, typer.Argument(metavar="[PHOTOS]", help="A photo or a folder. By default a drawn plate.")
    ] = None,
    input_size: InferenceSize = None,
    seconds: Annotated[float, typer.Option(metavar="N", help="For about how long to measure.")] = 6,
    as_json: Json = False,
) -> None:
    """Measure a model's latency, throughput and memory on this computer."""
    from flawlens.cli.print_summaries import print_json
    from flawlens.workflows.benchmark import REAL_TIME, benchmark

    result = benchmark(model, photos, input_size=input_size, seconds=seconds)
    if as_json:
        print_json(result)
        return
    print(f"{result.model} on {result.machine}, by {result.engine}, with {result.pictures}")
    print(
        f"Latency: {result.latency_ms:.1f} ms from a file to its findings; 95 % within {result.slow_latency_ms:.1f} ms"
    )
    print(f"Throughput: {result.pictures_per_second:.1f} pictures a second")
    if result.peak_mb:
        print(f"Peak memory: {result.peak_mb} MB")
    print(f"Real time, at {REAL_TIME} pictures a second: {'yes' if result.real_time else 'no'}")
