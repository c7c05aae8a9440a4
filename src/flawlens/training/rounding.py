"""Rounding weights for INT8, with each layer's bias corrected (Nagel et al., arXiv 1906.04721).

Uncorrected, rounded weights turn a picture's even brightness into an offset that can be larger than a faint defect.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import onnx
from onnx import numpy_helper

from flawlens.core.arrays import Floats, Pixels
from flawlens.core.parallel import cores
from flawlens.runtime.onnxruntime_engine import import_onnxruntime

WEIGHT_STEPS = 64  # on each side of zero, as the quantiser has with its range reduced


def round_weights(
    original: onnx.ModelProto, convolutions: Sequence[onnx.NodeProto], examples: Sequence[Pixels]
) -> onnx.ModelProto:
    """A copy whose convolutions lie on the INT8 grid, and whose mean outputs on the examples are unchanged."""
    model = onnx.ModelProto()
    model.CopyFrom(original)
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    uses = Counter(name for node in model.graph.node for name in node.input if name in stored)
    layers = [node for node in convolutions if [uses[name] for name in node.input[1:]] == [1, 1]]
    means = _channel_means(original, sorted({layer.input[0] for layer in layers}), examples)
    for layer in layers:
        weight, bias = (numpy_helper.to_array(stored[name]) for name in layer.input[1:])
        step = np.maximum(np.abs(weight).max(axis=(1, 2, 3), keepdims=True), 1e-12) / WEIGHT_STEPS
        rounded = np.round(weight / step) * step
        groups = means[layer.input[0]].reshape(-1, weight.shape[1])
        seen = np.repeat(groups, len(weight) // len(groups), axis=0)  # [outputs, inputs of its group]
        corrected = bias + ((weight - rounded).sum(axis=(2, 3)) * seen).sum(axis=1)
        for name, value in zip(layer.input[1:], (rounded, corrected), strict=True):
            stored[name].CopyFrom(numpy_helper.from_array(value, name))
    return model


def _channel_means(model: onnx.ModelProto, tensors: list[str], examples: Sequence[Pixels]) -> dict[str, Floats]:
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensors)
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores()
    session = onnxruntime.InferenceSession(probe.SerializeToString(), options, providers=["CPUExecutionProvider"])
    means = defaultdict(list)
    for example in examples:
        for name, value in zip(tensors, session.run(tensors, {"pixels": example[None]}), strict=True):
            means[name].append(value.mean(axis=(0, 2, 3)))
    return {name: np.mean(values, axis=0) for name, values in means.items()}
