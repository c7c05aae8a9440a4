"""Training several architectures and seeds at an equal budget, and comparing them."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from flawlens.core.cpu_threads import cores, describe_machine
from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, to_json, write_bytes
from flawlens.core.folder_lock import LOCK, writing_in
from flawlens.core.model_card import check_input_size
from flawlens.core.output_folders import CHECKPOINT, MODEL
from flawlens.core.overwrite_guard import is_own
from flawlens.core.schemas.versions import decode_versioned
from flawlens.datasets.fingerprints import fingerprint
from flawlens.datasets.formats import read_dataset
from flawlens.evaluation.study_schema import STUDY_FORMAT, Settings, Study
from flawlens.media.corruptions import conditions_named
from flawlens.reporting.progress import Progress
from flawlens.reporting.study_report import STUDY_FILES, write_study
from flawlens.workflows.optional_dependencies import require_extra
from flawlens.workflows.train import check_budget

if TYPE_CHECKING:
    from flawlens.models.ablations import Variant

SETTINGS = "settings.json"
DEFAULT_EPOCHS, MOST_SEEDS = 40, 100


def study(
    data: PathLike,
    *,
    arch: str | Sequence[str] = (),
    ablations: bool = False,
    seeds: int = 3,
    epochs: int | None = None,
    minutes: float | None = None,
    input_size: int | None = None,
    recipe: str | None = None,
    harden: str | Sequence[str] = (),
    pretrained: bool | None = None,
    device: str = "auto",
    jobs: int | None = None,
    out: PathLike | None = None,
    progress: bool = False,
) -> Study:
    """Train the runs that the study lacks, and return the comparison of all its runs, as `flawlens study` does.

    Args:
        data: a folder of labelled pictures.
        arch: the rows, each as NAME or NAME:KEY=VALUE,KEY=VALUE. By default every detector. The first is the baseline
            of each row whose paper's baseline is not in the study.
        ablations: add the rows that each architecture's paper compares it with.
        seeds: the number of runs for each row.
        epochs, minutes: the budget of each run. Give at most one. By default 40 epochs.
        input_size, recipe, harden, pretrained, device, progress: as for `train`.
        jobs: how many runs train at once. By default as many as the cores and the memory allow.
        out: the study's folder. By default `runs/DATA-study`.
    """
    require_extra("train")
    check_budget(epochs, minutes, None)
    if not 1 <= seeds <= MOST_SEEDS or (jobs is not None and jobs < 1):
        raise FlawlensError(f"--seeds must be from 1 to {MOST_SEEDS}, and --jobs at least 1.")

    from flawlens.models.architectures import network_class, pretrained_warning
    from flawlens.training.recipes import DEFAULT_RECIPE, recipe_named
    from flawlens.training.select_device import choose_gpus
    from flawlens.workflows.executors.parallel_training import LOG, make_slots, max_jobs, train_all
    from flawlens.workflows.study_results import measure_rows

    variants, gpus, reporter = _variants(arch, ablations), choose_gpus(device), Progress(progress)
    recipe_named(recipe or DEFAULT_RECIPE)
    check_input_size(input_size)
    for variant in variants:
        if pretrained and (warning := pretrained_warning(variant.architecture)):
            reporter.say(f"{warning} It is no fair match for a row that is pretrained.")
    dataset, jobs = read_dataset(data), jobs or max_jobs(gpus, timed=bool(minutes))
    if minutes and jobs > (len(gpus) or cores()):
        raise FlawlensError("Runs against the clock need a core or a GPU each. Lower --jobs, or give --epochs.")
    hardware = f"{'a GPU and ' * bool(gpus)}{len(make_slots(list(gpus), jobs)[0].cores)} of {describe_machine()}"
    settings = Settings(
        data_fingerprint=fingerprint(dataset.splits.values(), dataset.classes),
        patches=network_class(variants[0].architecture).patch_side is not None,
        epochs=None if minutes else epochs or DEFAULT_EPOCHS,
        minutes=minutes,
        hardware=hardware if minutes else None,
        input_size=input_size,
        recipe=None if recipe == DEFAULT_RECIPE else recipe,
        harden=conditions_named(harden),
        pretrained=pretrained,
    )
    with writing_in(Path("runs", f"{dataset.root.name}-study") if out is None else out, STUDY_FILES) as folder:
        _store_settings(folder, settings)
        runs = _unfinished_runs(folder, data, settings, variants, seeds)
        jobs, failures = jobs if minutes else max(1, min(jobs, len(runs))), []
        reporter.say(f"{len(runs)} of {seeds * len(variants)} runs to train, {jobs} at a time, in {folder}")
        for count, (run, failure) in enumerate(train_all(runs, make_slots(list(gpus), jobs)), 1):
            if failure:
                failures.append(f"{run / LOG}: {failure}")
            outcome = f"failed, says {failures[-1]}" if failure else f"{run} is done"
            reporter.say(f"{count} of {len(runs)}: {outcome}")

        rows = measure_rows(folder, dataset, settings, variants)
        result = Study(settings=settings, machine=describe_machine(), rows=rows)
        if result.rows:
            write_study(result, folder)
    if failures:
        others = f" The others are compared in {folder / 'study.csv'}." if result.rows else ""
        raise FlawlensError(f"{len(failures)} of {len(runs)} runs failed.{others} The first was {failures[0]}")
    return result


def _variants(names: str | Sequence[str], ablations: bool) -> list["Variant"]:
    from flawlens.models.ablations import Variant
    from flawlens.models.architectures import ARCHITECTURES, network_class

    detectors = [name for name in ARCHITECTURES if network_class(name).patch_side is None]
    variants = [Variant.named(name) for name in ([names] if isinstance(names, str) else names or detectors)]
    if len({network_class(each.architecture).task for each in variants}) > 1:
        raise FlawlensError("Detectors and patch classifiers have different scores. Give each kind a study of its own.")
    if ablations:
        variants += [row for each in variants for row in each.ablations()]
    return list(dict.fromkeys(variants))


def _store_settings(folder: Path, settings: Settings) -> None:
    """Runs with other settings would not be comparable. Until one has started, the settings may change."""
    if any(folder.glob(f"*/seed-*/{CHECKPOINT}")) or any(folder.glob(f"*/seed-*/{MODEL}")):
        try:
            stored = decode_versioned((folder / SETTINGS).read_text("utf-8"), Settings, STUDY_FORMAT, folder)
        except (OSError, UnicodeError, msgspec.DecodeError) as error:
            raise FlawlensError(f"{folder} holds runs, but its {SETTINGS} cannot be read: {error}") from error
        for name, before in msgspec.structs.asdict(stored).items():
            if before != (now := getattr(settings, name)):
                other = {"data_fingerprint": "other pictures or labels", "patches": "another kind of model"}
                change = other.get(name, f"{name.replace('_', ' ')} {before or 'unset'}, not {now or 'unset'}")
                raise FlawlensError(
                    f"{folder} is a study with {change}. Keep to its settings, or choose another --out."
                )
    elif any(each.name != LOCK for each in folder.iterdir()) and not is_own(folder / SETTINGS):
        raise FlawlensError(f"{folder} is not empty, and is not a study. Choose another --out.")
    write_bytes(folder / SETTINGS, to_json(settings), durable=True)


def _unfinished_runs(
    folder: Path, data: PathLike, settings: Settings, variants: list["Variant"], seeds: int
) -> dict[Path, list[str]]:
    """The arguments of `flawlens train` for each run folder that has no model yet."""
    runs = {}
    for seed, variant in itertools.product(range(seeds), variants):
        run = folder / variant.name.replace(":", ",") / f"seed-{seed}"
        if not (run / MODEL).exists():
            resume = ["--resume"] if (run / CHECKPOINT).exists() else []
            runs[run] = [*_arguments(settings, variant, seed), *resume, "--", str(data)]
    return runs


def _arguments(settings: Settings, variant: "Variant", seed: int) -> list[str]:
    values = {
        "epochs": settings.epochs,
        "minutes": settings.minutes,
        "input-size": settings.input_size,
        "recipe": settings.recipe,
        "harden": ",".join(settings.harden) or None,
        "arch": variant.architecture,
        "seed": seed,
    }
    return [
        *(f"--{name}={value}" for name, value in values.items() if value is not None),
        *(f"--option={option}" for option in variant.options),
        *{True: ["--pretrained"], False: ["--no-pretrained"], None: []}[settings.pretrained],
    ]
