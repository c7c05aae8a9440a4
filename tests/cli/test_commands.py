import json
import re

import pytest
import typer.main

import flawlens
from flawlens.cli.app import app
from tests.support import ROOT, as_a_new_user, run_flawlens, write


def test_help_loads_no_numerical_library():
    done = run_flawlens("--help", prelude="import sys; sys.modules['numpy'] = None")
    assert done.returncode == 0
    assert "inspect" in done.stdout


def test_exit_codes(photos, tmp_path):
    def code(source, *options):
        return run_flawlens("inspect", source, "--model", "steel", *options, cwd=tmp_path).returncode

    assert code(photos) == 0
    assert code(photos / "more", "--fail-on", "any") == 0
    write(photos / "empty.jpg", "")
    assert code(photos) == 3
    assert code(photos, "--fail-on", "any") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--model"),
        (["--model", "gear"], "blade, blade-tiny"),
        (["--model", "steel", "--threshold", "50"], "between 0 and 1"),
        (["--model", "steel", "--fail-on", "3"], "severity"),
        (["--model", "steel", "--out", "photos/scratched.png"], "Cannot write"),
    ],
)
def test_refusals_name_the_cause(photos, tmp_path, options, message):
    done = run_flawlens("inspect", photos, *options, cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_without_pytorch_train_says_how_to_install_it_and_evaluate_works(drawn_data, tmp_path):
    hidden = "import sys; sys.modules['torch'] = None"
    done = run_flawlens("train", drawn_data, cwd=tmp_path, prelude=hidden)
    assert done.returncode == 2
    assert '".[train]"' in done.stderr
    done = run_flawlens("evaluate", drawn_data, "--model", "steel", "--json", "--out", tmp_path, prelude=hidden)
    scores = json.loads(done.stdout)
    assert 0 < scores["map50_95"] < scores["map50"] <= 1


def test_train_by_minutes_then_evaluate(drawn_data, tmp_path):
    options = ["--from", "steel", "--minutes", "0.1", "--input-size", "64"]
    (home := tmp_path / "home").mkdir()
    done = run_flawlens("train", drawn_data, *options, "--out", "run", cwd=tmp_path, env=as_a_new_user(home))
    assert done.returncode == (3 if flawlens.load(tmp_path / "run").card.blindness else 0), done.stderr  # in seconds
    # A library's telemetry shows itself by the identifier that it stores. Only the font list is expected.
    assert [path for path in home.rglob("*") if path.is_file() and "font" not in str(path)] == []
    assert re.search("Exported in (int8|fp32)", done.stdout)
    table = run_flawlens("evaluate", drawn_data, "--model", "run/model.onnx", cwd=tmp_path).stdout
    assert table.splitlines()[:6] == done.stdout.splitlines()[:6]


def test_demo_says_that_its_plates_are_drawn_and_where_the_report_is(tmp_path):
    done = run_flawlens("demo", cwd=tmp_path)
    assert "drawn" in done.stdout
    assert done.stdout.splitlines()[-1] == f"Report: {tmp_path / 'flawlens-demo' / 'report.html'}"


def test_the_reference_has_every_command_and_option():
    sections = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8").split("\n## ")
    commands = dict(typer.main.get_command(app).commands)
    commands |= {f"data {name}": command for name, command in commands.pop("data").commands.items()}
    for name, command in commands.items():
        section = next(text for text in sections if text.startswith(f"{name}\n"))
        for parameter in command.params:
            if parameter.opts[0].startswith("--"):
                assert any(f"`{option}" in section for option in parameter.opts + parameter.secondary_opts)


def test_models_lists_every_architecture():
    listed = {each["name"]: each for each in json.loads(run_flawlens("models", "--json").stdout)}
    assert list(listed) == [
        "flawnet",
        "flawnet-tiny",
        "yolo11n",
        "dfeld-yolo",
        "fdc-yolo",
        "gsdd-net",
        "deim-n",
        "pps-msdeim",
        "ed-net",
        "mobilenet-v2",
        "shufflenet-v2",
    ]
    assert listed["yolo11n"]["parameters"] in (2_591_010, 2_590_994)
    assert listed["yolo11n"]["gflops"] == pytest.approx(6.5, rel=0.05)
