"""No page scrolls sideways on a phone. The data check's and the service's are tested beside their other tests."""

import flawlens
from tests.support import assert_fits_phones, write

LONG = "Turbine_17_blade_B_pressure_side_2027_01_05"


def test_the_report_and_the_comparison_fit_with_long_names(page, flight, tmp_path):
    (flight / "B" / "1.png").rename(flight / "B" / f"{LONG}.png")
    (flight / "B").rename(flight / LONG)
    write(flight / f"{LONG}.jpg", "")
    rules = f"rules: [{{severity: 3, action: {LONG}}}, {{class: scratches, min_mm: 9, severity: 4}}]"
    folders = [tmp_path / f"{LONG}_{number}" for number in (1, 2)]
    for folder in folders:
        flawlens.inspect(flight, "steel", folder, rules=write(tmp_path / "rules.yaml", rules), asset=LONG)
    flawlens.compare(*folders, out=tmp_path / "compared")
    for path in folders[0] / "report.html", tmp_path / "compared" / "comparison.html":
        page.goto(path.as_uri())
        assert_fits_phones(page)
