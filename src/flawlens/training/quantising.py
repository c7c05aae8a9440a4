"""INT8 that is right on every processor."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import onnx

from flawlens.core.arrays import Pixels
from flawlens.runtime.onnxruntime_engine import import_onnxruntime
from flawlens.training.rounding import round_weights

QUANTISED = ("Conv", "Add", "Relu", "Resize")


def quantise(graph: onnx.ModelProto, examples: Sequence[Pixels]) -> onnx.ModelProto:
    """Unsigned activations, with ranges from the example pictures, and 7-bit weights for each channel.

    Without VNNI, x86 adds two products of u8 and s8 in 16 bits. That saturates with 8-bit weights, and cannot with
    7-bit ones: 2 x 255 x 64 < 32768.
    """
    import_onnxruntime()
    from onnxruntime import quantization

    feed = ({"pixels": example[None]} for example in examples)

    class Examples(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, Pixels] | None:
            return next(feed, None)

    trunk = _trunk(graph)
    convolutions = [node for node in trunk if node.op_type == "Conv"]
    with tempfile.TemporaryDirectory() as scratch, _without_its_log():
        source, target = Path(scratch, "fp32.onnx"), Path(scratch, "int8.onnx")
        onnx.save(round_weights(graph, convolutions, examples), source)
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
def _without_its_log() -> Iterator[None]:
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
