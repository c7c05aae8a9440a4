"""How large a batch is: of photos, of tiles, or of the service's requests.

A thread takes a whole batch through one stage before it starts the next. The network and the decoder push other code
out of the processor's cache, and in a batch only the first item pays for that.
"""

import math
from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

Item = TypeVar("Item")

BATCH_SIZE = 8  # items at most
BATCH_FILE_BYTES = 400_000  # a batch of files ends once it has this many
BATCH_PIXEL_BYTES = 2**22  # no further photo is decoded once a thread holds this many


def batches(
    items: Collection[Item],
    workers: int,
    bytes_of: Callable[[Item], int] = lambda _: 0,
    largest: int = BATCH_SIZE,
    most_bytes: int = BATCH_FILE_BYTES,
) -> Iterator[list[Item]]:
    """Split `items` into batches, in order. The last batches are smaller, so that the `workers` finish together.

    A batch has at most `largest` items. It also ends once their `bytes_of` add up to `most_bytes`.
    """
    batch, weight, left = [], 0, len(items)
    for item in items:
        batch.append(item)
        weight += bytes_of(item)
        if len(batch) >= min(largest, math.ceil(left / (2 * workers - 1))) or weight >= most_bytes:
            yield batch
            batch, weight, left = [], 0, left - len(batch)
