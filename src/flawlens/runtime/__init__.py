"""Running a model.onnx on a picture. Knows no architecture and needs no PyTorch."""
