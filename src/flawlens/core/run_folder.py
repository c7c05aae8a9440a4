"""The files that `train` leaves in a run folder. A bundled model is a run folder without its checkpoint."""

MODEL = "model.onnx"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
HISTORY, CURVES = "history.csv", "curves.png"
EVALUATION = "evaluation.json"  # written after the model, so a run that has it is finished
