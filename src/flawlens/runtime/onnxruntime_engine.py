"""ONNX Runtime, which runs on every processor."""

from pathlib import Path

from flawlens.core.arrays import Pixels
from flawlens.core.card import CARD_KEY, Card
from flawlens.core.parallel import cores
from flawlens.runtime.signature import DamagedModelError, Outputs


class OnnxRuntimeEngine:
    def __init__(self, path: Path, streams: int) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Streams share the session's pool, and each calling thread works too.
        options.intra_op_num_threads = cores() - streams + 1
        options.log_severity_level = 3
        content = path.read_bytes()
        try:
            self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its errors share no other base class
            raise DamagedModelError(path) from error
        self.card = Card.from_json(self._session.get_modelmeta().custom_metadata_map.get(CARD_KEY), path)

    def __call__(self, pixels: Pixels) -> Outputs:
        return Outputs(*self._session.run(Outputs._fields, {"pixels": pixels}))
