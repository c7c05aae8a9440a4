"""A copy of a model.onnx with another card. The base install has no ONNX library, and this needs little of one."""

from collections.abc import Iterator

from flawlens.core.card import CARD_KEY, Card

METADATA = 14  # the field of ModelProto; in each entry, field 1 is the key and 2 the value
SIZED = 2  # the wire type of all ModelProto's own fields but its integers


def with_card(model: bytes, card: Card) -> bytes:
    key = _sized(1, CARD_KEY.encode())
    kept = (whole for number, whole, value in _fields(model) if not (number == METADATA and value.startswith(key)))
    return b"".join(kept) + _sized(METADATA, key + _sized(2, card.to_json().encode()))


def _fields(message: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each field's number, all of its bytes, and those of its value."""
    end = 0
    while (start := end) < len(message):
        tag, end = _read_varint(message, start)
        length, value = _read_varint(message, end)
        end = value + (length if tag & 7 == SIZED else 0)
        yield tag >> 3, message[start:end], message[value:end]


def _read_varint(message: bytes, start: int) -> tuple[int, int]:
    end = next(place for place in range(start, len(message)) if message[place] < 128) + 1
    return sum((byte & 127) << 7 * place for place, byte in enumerate(message[start:end])), end


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _sized(number: int, value: bytes) -> bytes:
    return _varint(number << 3 | SIZED) + _varint(len(value)) + value
