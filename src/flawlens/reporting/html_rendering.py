"""Rendering the HTML templates: the Jinja environment, which escapes every value, and its filters."""

import base64
import hashlib
from functools import cache
from pathlib import Path

import jinja2

from flawlens.core.overwrite_guard import replacing_own
from flawlens.core.schemas.findings import Box, Size
from flawlens.reporting.inspection_summary import folder_of, severity_text


@cache
def templates() -> jinja2.Environment:
    """The environment that loads from `templates/`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("flawlens.reporting"),
        autoescape=jinja2.select_autoescape(disabled_extensions=("js", "css"), default=True),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "folder": folder_of,
        "severity": severity_text,
        "sha256": _sha256,
        "size": size_text,
        "within": box_css,
    }
    return environment


def write_page(path: Path, template: str, **values: object) -> None:
    """Render `template` with `values`, and write it at `path`."""
    with replacing_own(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.writelines(templates().get_template(template).generate(values))


def data_uri(jpeg: bytes) -> str:
    """The bytes of a `jpeg` file as an address that a page can embed."""
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def counted(number: int, noun: str) -> str:
    """`number` with `noun` in the singular or the plural: "1 finding", "1,200 findings"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_text(size: Size) -> str:
    """A finding's `size` for display: in millimetres if it has a scale, else in pixels."""
    if size.mm is None:
        return "{} \N{MULTIPLICATION SIGN} {} px".format(*size.px)
    sides = " \N{MULTIPLICATION SIGN} ".join(f"{side:.0f}" if side >= 100 else f"{side:.3g}" for side in size.mm)
    return f"{'about ' * size.approximate}{sides} mm"


def box_css(box: Box, window: Box) -> str:
    """CSS that puts an element on `box`, inside an element that shows `window`. Both are in source pixels."""
    left, top, right, bottom = window
    width, height = right - left, bottom - top
    return (
        f"left:{(box[0] - left) / width:.2%};top:{(box[1] - top) / height:.2%};"
        f"width:{(box[2] - box[0]) / width:.2%};height:{(box[3] - box[1]) / height:.2%}"
    )


def _sha256(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
