"""From an ONNX graph to the model.onnx that users get. Needs no PyTorch."""
