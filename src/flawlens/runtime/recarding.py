"""The network and the card of a model.onnx, apart. The base install has no ONNX library, so this reads protobuf."""

import hashlib
import itertools
from collections.abc import Iterator

from flawlens.core.card import CARD_KEY, Card

GRAPH, METADATA = 7, 14  # fields of ModelProto. In each entry of the second, field 1 is the key and 2 the value
SIZED = 2  # the wire type of all ModelProto's own fields but its integers


def with_card(model: bytes, card: Card) -> bytes:
    key = _sized(1, CARD_KEY.encode())
    kept = (whole for number, whole, value in _fields(model) if not (number == METADATA and value.startswith(key)))
    return b"".join(kept) + _sized(METADATA, key + _sized(2, card.to_json().encode()))


def network_digest(model: bytes) -> str:
    """Empty for bytes that are no model."""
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
