"""Writes transformers.json, when it is run with the source of 515da0b on PYTHONPATH.

A transformer's weights take 8 MB. So the file holds a digest of their names and shapes, and what the network computes
when each tensor is drawn from its name.
"""

import hashlib
import json
import zlib
from pathlib import Path

import numpy as np
import torch

from flawlens.models.architectures import build

STORED = Path(__file__).with_name("transformers.json")
CLASSES = ["crack", "dent"]


def drawn(name, shape):
    return torch.tensor(np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape), dtype=torch.float32)


def drawn_tensors(network):
    tensors = network.state_dict()
    for name, x in network.named_parameters():
        tensors[name] = drawn(name, x.shape) / x[0].numel() ** 0.5
    return tensors


def digest(network):
    """The order counts too: a checkpoint numbers the optimiser's moments by it."""
    shapes = [(name, list(x.shape)) for name, x in network.state_dict().items()]
    return hashlib.sha256(json.dumps(shapes).encode()).hexdigest()


@torch.no_grad()
def outputs(network):
    """The mean and spread over the queries, whose order may differ between computers."""
    prediction = network.train()(drawn("images", (2, 3, 96, 96)).abs())
    values = torch.cat([prediction.boxes / 96, prediction.logits], dim=2)
    return [round(each, 6) for each in torch.cat([values.mean(1), values.std(1)]).flatten().tolist()]


if __name__ == "__main__":
    stored = {}
    for architecture in "deim-n", "pps-msdeim":
        network = build(architecture, len(CLASSES))
        network.load_state_dict(drawn_tensors(network))
        stored[architecture] = {"digest": digest(network), "outputs": outputs(network)}
    STORED.write_text(json.dumps(stored) + "\n")
