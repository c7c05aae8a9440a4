"""Reading the text files that users write."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from flawlens.core.errors import FlawlensError


class _TextLoader(yaml.BaseLoader):
    """Every value is text, so a class called `no` or `007` stays so. A repeated key is refused, not overwritten."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = set()
        for key, _ in node.value:
            if str(key.value) in keys:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            keys.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Any:
    with reading(path, yaml.YAMLError):
        return yaml.load(read_text(path), _TextLoader)


def read_text(path: Path) -> str:
    with reading(path):
        return path.read_text(encoding="utf-8-sig")


def read_lines(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


@contextmanager
def reading(place: object, *errors: type[Exception]) -> Iterator[None]:
    """Turn a parser's complaint into a refusal that names the file."""
    complaints: tuple[type[Exception], ...] = (ValueError, *errors)
    try:
        yield
    except OSError as error:
        raise FlawlensError(f"{place} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise FlawlensError(f"{place} is not UTF-8 text. Save it as UTF-8.") from error
    except complaints as error:
        raise FlawlensError(f"{place} cannot be read: {error}") from error
