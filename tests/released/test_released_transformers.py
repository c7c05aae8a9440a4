"""The transformers that the released commit 515da0b stored are still the same networks."""

import json

import msgspec
import pytest
from safetensors import safe_open
from safetensors.torch import save_file

from flawlens.core.model_card import Card
from flawlens.models.architectures import build
from flawlens.training.checkpoints import load_checkpoint, load_weights, save_checkpoint
from tests.released.make_transformers import CLASSES, STORED, digest, drawn_tensors, outputs
from tests.support import make_card

RELEASED = json.loads(STORED.read_text())


def header_of(path):
    with safe_open(STORED.parent / path, "pt") as file:
        return json.loads(file.metadata()["flawlens"])


@pytest.mark.parametrize("architecture", RELEASED)
def test_a_checkpoint_weights_and_a_card_give_the_released_network(architecture, tmp_path):
    path, named = tmp_path / "file", {"architecture": architecture, "options": {}, "classes": CLASSES}
    header = header_of("cut-off/checkpoint.safetensors")
    header["plan"] |= named
    save_file({}, path, {"flawlens": json.dumps(header)})
    checkpoint = load_checkpoint(path)[0]
    resumed = build(architecture, len(CLASSES), checkpoint.plan.options)
    assert digest(resumed) == RELEASED[architecture]["digest"]

    save_file(drawn_tensors(resumed), path, {"flawlens": json.dumps(header_of("run/weights.safetensors") | named)})
    weights, network = load_weights(path)
    assert outputs(network) == pytest.approx(RELEASED[architecture]["outputs"], abs=2e-4)
    assert not network.needs_nms

    card = Card.from_json(msgspec.json.encode(make_card(format=1, architecture=architecture)).decode(), "a card")
    assert card.options == weights.options == checkpoint.plan.options

    save_checkpoint(path, msgspec.structs.replace(checkpoint.plan, options={}), checkpoint.state, {})
    assert load_checkpoint(path)[0].plan.options == {}  # a new file is not migrated
