"""Reading and writing the card inside a model.onnx. The base install has no ONNX library, so this reads protobuf."""

import hashlib
import itertools
from collections.abc import Iterator
from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.model_card import CARD_KEY, Card
from flawlens.runtime.engines.interface import DamagedModelError

GRAPH, METADATA = 7, 14  # fields of ModelProto. In each entry of the second, field 1 is the key and 2 the value
LARGEST_MODEL = 2**31  # ONNX's own limit
SIZED = 2  # the wire type of all ModelProto's own fields but its integers


def read_model(path: Path) -> tuple[bytes, Card]:
    """The bytes of the model at `path`, and its card. Raises FlawlensError if it is damaged, as it would still run."""
    if path.stat().st_size > LARGEST_MODEL or not (digest := network_digest(content := path.read_bytes())):
        raise DamagedModelError(path)
    try:
        entries = [value for number, _, value in _fields(content) if number == METADATA and value.startswith(_KEY)]
        text = [value for *_, value in _fields(entries[0])][-1].decode() if entries else None
    except ValueError as error:
        raise DamagedModelError(path) from error
    if (card := Card.from_json(text, path)).network_digest != digest:
        raise FlawlensError(f"{path} is damaged, or was changed by another program: its network is not its card's.")
    return content, card


def with_card(model: bytes, card: Card) -> bytes:
    """The bytes of a `model`, with `card` in place of any that it had."""
    kept = (whole for number, whole, value in _fields(model) if not (number == METADATA and value.startswith(_KEY)))
    return b"".join(kept) + _sized(METADATA, _KEY + _sized(2, card.to_json().encode()))


def network_digest(model: bytes) -> str:
    """The SHA-256 of the graph in the bytes of a `model`. Empty if they are no model."""
    try:
        graph = [value for number, _, value in _fields(model) if number == GRAPH]
    except ValueError:
        return ""
    return hashlib.sha256(graph[0]).hexdigest() if len(graph) == 1 else ""


def _fields(message: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each field's number, all of its bytes, and those of its value."""
    end = 0
    while (start := end) < len(message):
        tag, end = _read_varint(message, start)
        if not tag >> 3 or tag & 7 not in (0, SIZED):
            raise ValueError("it is not a model")
        length, value = _read_varint(message, end)
        end = value + (length if tag & 7 == SIZED else 0)
        if end > len(message):
            raise ValueError("it is cut short")
        yield tag >> 3, message[start:end], message[value:end]


def _read_varint(message: bytes, start: int) -> tuple[int, int]:
    end = start + 1 + len(list(itertools.takewhile(lambda byte: byte >= 128, message[start : start + 10])))
    if end > len(message):
        raise ValueError("it ends inside a number")
    return sum((byte & 127) << 7 * place for place, byte in enumerate(message[start:end])), end


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _sized(number: int, value: bytes) -> bytes:
    return _varint(number << 3 | SIZED) + _varint(len(value)) + value


_KEY = _sized(1, CARD_KEY.encode())
