"""Post-training quantisation of an ONNX graph to INT8, with bias correction."""

import copy
import logging
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.cpu_threads import cores
from flawlens.runtime.engines.onnxruntime_engine import import_onnxruntime

QUANTISED = ("Conv", "Add", "Relu", "Resize")
WEIGHT_STEPS = 64  # on each side of zero, as the quantiser has with its range reduced


def quantise(graph: onnx.ModelProto, examples: Sequence[Pixels]) -> onnx.ModelProto:
    """An INT8 copy of the fp32 `graph`. The ranges of its activations come from the `examples` [H, W, 3].

    Activations are unsigned, and weights have 7 bits and a scale for each channel. Without VNNI, x86 adds two products
    of u8 and s8 in 16 bits. That saturates with 8-bit weights, and cannot with 7-bit ones: 2 x 255 x 64 < 32768.
    """
    import_onnxruntime()
    from onnxruntime import quantization

    feed = ({"pixels": example[None]} for example in examples)

    class Examples(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, Pixels] | None:
            return next(feed, None)

    trunk = _trunk(graph)
    convolutions = [node for node in trunk if node.op_type == "Conv"]
    with tempfile.TemporaryDirectory() as scratch, _silence_quantiser():
        source, target = Path(scratch, "fp32.onnx"), Path(scratch, "int8.onnx")
        onnx.save(_round_weights(graph, convolutions, examples), source)
        quantization.quantize_static(
            source,
            target,
            Examples(),
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            op_types_to_quantize=list(QUANTISED),
            nodes_to_quantize=[node.name for node in trunk],
        )
        return onnx.load(target)


@contextmanager
def _silence_quantiser() -> Iterator[None]:
    """The quantiser advises, on the root logger, a preprocessing step that folding replaces."""

    def from_elsewhere(record: logging.LogRecord) -> bool:
        return "onnxruntime" not in Path(record.pathname).parts

    root, handler = logging.getLogger(), logging.NullHandler()
    root.addHandler(handler)  # `logging.warning` adds a lasting handler if it finds none
    root.addFilter(from_elsewhere)
    try:
        yield
    finally:
        root.removeFilter(from_elsewhere)
        root.removeHandler(handler)


def _trunk(graph: onnx.ModelProto) -> list[onnx.NodeProto]:
    """The nodes that feed a convolution. The last convolutions and the decoding after them stay in fp32."""
    feeding: set[str] = set()
    trunk = []
    for node in reversed(graph.graph.node):
        inside = not feeding.isdisjoint(node.output)
        if inside and node.op_type in QUANTISED:
            trunk.append(node)
        if inside or node.op_type == "Conv":
            feeding.update(node.input)
    return trunk


def _round_weights(
    original: onnx.ModelProto, convolutions: Sequence[onnx.NodeProto], examples: Sequence[Pixels]
) -> onnx.ModelProto:
    """A copy whose weights lie on the INT8 grid, with bias correction (Nagel et al., arXiv 1906.04721).

    Uncorrected, rounding turns a picture's even brightness into an offset that can be larger than a faint defect.
    """
    model = copy.deepcopy(original)
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    uses = Counter(name for node in model.graph.node for name in node.input if name in stored)
    layers = [node for node in convolutions if [uses[name] for name in node.input[1:]] == [1, 1]]
    means = _channel_means(original, sorted({layer.input[0] for layer in layers}), examples)
    for layer in layers:
        weight, bias = (numpy_helper.to_array(stored[name]) for name in layer.input[1:])
        step = np.maximum(np.abs(weight).max(axis=(1, 2, 3), keepdims=True), 1e-12) / WEIGHT_STEPS
        rounded = np.round(weight / step) * step
        groups = means[layer.input[0]].reshape(-1, weight.shape[1])
        input_means = np.repeat(groups, len(weight) // len(groups), axis=0)  # [outputs, inputs of its group]
        corrected = bias + ((weight - rounded).sum(axis=(2, 3)) * input_means).sum(axis=1)
        for name, value in zip(layer.input[1:], (rounded, corrected), strict=True):
            stored[name].CopyFrom(numpy_helper.from_array(value, name))
    return model


def _channel_means(model: onnx.ModelProto, tensors: list[str], examples: Sequence[Pixels]) -> dict[str, Floats]:
    probe = copy.deepcopy(model)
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
