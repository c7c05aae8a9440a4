"""The inference libraries that run a model.onnx, behind one interface."""
