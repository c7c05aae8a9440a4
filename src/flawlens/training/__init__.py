"""From a Dataset to a model.onnx. Needs PyTorch."""
