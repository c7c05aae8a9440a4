"""The files that `train` leaves in a run folder. A bundled model is a run folder without its checkpoint."""

MODEL = "model.onnx"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
