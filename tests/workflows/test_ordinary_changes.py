"""The bundled models on their val pictures: shrunk, turned, blurred, lit otherwise, with bars, or in a region."""

import pytest

from benchmarks.gate import CHANGES, DATA_OF, tally
from flawlens.datasets.formats import read_dataset
from tests.support import REAL_DATA, needs_real_data


@needs_real_data
@pytest.mark.parametrize("model", ["screw", "steel", "blade"])
def test_few_defective_pictures_become_clear_and_few_others_are_stopped(model):
    tallies = tally(model, read_dataset(REAL_DATA / DATA_OF[model]).splits["val"])
    assert tallies["unchanged"].good_stopped <= 3
    for name, each in tallies.items():
        assert each.now_clear <= max(1, 0.03 * each.found_unchanged), name
        lies_in_a_rig = model == "screw" and name in ("turned by 90", "turned by 270")
        if CHANGES[name].mild and not lies_in_a_rig:
            assert each.refused <= 0.1 * each.pictures, name
            assert each.good_stopped <= 0.1 * each.good, name
