"""Reading the text files that users write, within limits that no real one comes near."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import msgspec
import yaml
from defusedxml import ElementTree

from flawlens.core.errors import FlawlensError

MEGABYTE = 2**20
LARGEST_TEXT, LARGEST_YAML = 1024 * MEGABYTE, MEGABYTE
DEEPEST, MOST_VALUES = 50, 100_000  # of a YAML file, with its aliases written out


class _TextLoader(yaml.BaseLoader):
    """Every value is text, so a class called `no` or `007` stays so. A repeated key is refused, not overwritten."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in keys:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            keys.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Any:
    """The content of the YAML file at `path`, with every value as text. Raises FlawlensError."""
    with reading(path, yaml.YAMLError):
        content = yaml.load(read_text(path, LARGEST_YAML).replace("\N{NO-BREAK SPACE}", " "), _TextLoader)
        waiting, count = [(content, 0)], 0
        while waiting:
            value, depth = waiting.pop()
            members = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
            if (count := count + len(members)) > MOST_VALUES or depth > DEEPEST:
                raise ValueError(f"it has more than {MOST_VALUES:,} values, or more than {DEEPEST} levels")
            waiting += [(member, depth + 1) for member in members]
        return content


def read_xml(path: Path) -> Element:
    """The root element of the XML file at `path`. Raises FlawlensError."""
    with reading(path, ParseError, LookupError):
        return ElementTree.fromstring(read_limited(path).lstrip())


def read_text(path: Path, limit: int = LARGEST_TEXT) -> str:
    """The UTF-8 file at `path`, without its BOM. Raises FlawlensError, also if it has more than `limit` bytes."""
    with reading(path):
        return read_limited(path, limit).decode("utf-8-sig")


def read_lines(path: Path) -> list[str]:
    """The lines of the text file at `path` that are not blank, stripped. Raises FlawlensError."""
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def read_limited(path: Path, limit: int = LARGEST_TEXT) -> bytes:
    """The bytes of the file at `path`. Raises FlawlensError, also if there are more than `limit`."""
    with reading(path):
        if path.stat().st_size > limit:
            raise ValueError(f"it is larger than {limit // MEGABYTE:,} MB")
        return path.read_bytes()


@contextmanager
def reading(place: object, *errors: type[Exception]) -> Iterator[None]:
    """Turn a parser's usual errors, and these `errors`, into a FlawlensError that names the file `place`."""
    complaints: tuple[type[Exception], ...] = (ValueError, ArithmeticError, msgspec.MsgspecError, *errors)
    try:
        yield
    except OSError as error:
        raise FlawlensError(f"{place} cannot be read: {error.strerror}.") from error
    except RecursionError as error:
        raise FlawlensError(f"{place} cannot be read: it is nested too deeply.") from error
    except UnicodeDecodeError as error:
        raise FlawlensError(f"{place} is not UTF-8 text. Save it as UTF-8.") from error
    except complaints as error:
        raise FlawlensError(
            f"{place} cannot be read: {str(error).rstrip('.')}. Correct it, or export it again."
        ) from error
