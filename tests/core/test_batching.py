import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from flawlens.core.batching import BATCH_FILE_BYTES, BATCH_SIZE, batches
from flawlens.core.matching import best_first, greedy_match


@given(st.lists(st.integers(0, 300_000), max_size=200), st.integers(1, 16))
def test_batches_keep_every_item_in_order_and_within_the_limits(sizes, workers):
    planned = list(batches(sizes, workers, int))
    assert [size for batch in planned for size in batch] == sizes
    assert all(1 <= len(batch) <= BATCH_SIZE and sum(batch[:-1]) < BATCH_FILE_BYTES for batch in planned)
    assert len(planned) >= min(workers, len(sizes))


def test_one_worker_gets_full_batches_and_several_finish_together():
    assert [len(batch) for batch in batches(range(20), 1)] == [8, 8, 4]
    assert [len(batch) for batch in batches(range(40), 2)] == [8, 8, 8, 6, 4, 2, 2, 1, 1]


def test_greedy_matching_takes_the_best_free_pair_that_is_accepted():
    scores = np.array([[0.9, 0.8], [0.85, 0.1]])
    assert greedy_match(best_first(scores, scores > 0)) == {0: 0, 1: 1}
    assert greedy_match(best_first(scores, scores > 0.5)) == {0: 0}
    assert greedy_match(best_first(scores, scores > 0), lambda *pair: pair != (0, 0)) == {1: 0, 0: 1}
