from dataclasses import replace

import numpy as np
from msgspec import structs

import flawlens
from flawlens.datasets.formats import read_dataset
from flawlens.export.fit_ood import OodData, fit_ood
from flawlens.runtime.model import Model
from tests.support import save


def test_black_bars_on_the_training_pictures_do_not_change_the_limits(drawn_data, tmp_path):
    engine = flawlens.load("steel").engine

    def unfitted(pixels):
        return engine(pixels)

    unfitted.card = structs.replace(engine.card, ood=None)
    plain = read_dataset(drawn_data).splits["val"][:12]
    barred = [
        replace(each, path=save(tmp_path / f"{row}.png", np.pad(each.read(), [(20, 20), (0, 0), (0, 0)])), height=240)
        for row, each in enumerate(plain)
    ]
    at_input_scale = [each.read() for each in plain]
    fits = [fit_ood(Model(unfitted), OodData(each, each, at_input_scale, False, 0, 0)) for each in (plain, barred)]
    assert fits[0] == fits[1]
