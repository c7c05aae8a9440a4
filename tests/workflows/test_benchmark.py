import json

import pytest

import flawlens
from tests.support import run_flawlens, write


def test_it_reports_on_a_drawn_plate():
    result = json.loads(run_flawlens("benchmark", "--model", "steel", "--seconds", "0.2", "--json").stdout)
    assert result["pictures"] == "a drawn plate of 200x200" and "core" in result["machine"]
    assert 0 < result["latency_ms"] <= result["slow_latency_ms"] and result["peak_mb"] > 0
    assert result["real_time"] == (result["pictures_per_second"] >= 15)


def test_it_times_the_users_photos_but_never_one_that_it_cannot_read(photos):
    assert flawlens.benchmark("steel", photos, seconds=0.1).pictures.startswith("2 of your photos")
    write(photos / "z.jpg", "")
    with pytest.raises(flawlens.FlawlensError, match=r"z\.jpg"):
        flawlens.benchmark("steel", photos, seconds=0.1)
    with pytest.raises(flawlens.FlawlensError, match="--seconds"):
        flawlens.benchmark("steel", seconds=float("nan"))
