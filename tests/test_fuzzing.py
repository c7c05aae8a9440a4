import pytest

from tests.fuzzing import TARGETS, fuzz


@pytest.mark.parametrize("target", TARGETS)
def test_a_damaged_file_gets_a_clear_refusal_or_is_read(target, tmp_path):
    assert fuzz(target, tmp_path, lambda count: count <= 300) == (300, [])
