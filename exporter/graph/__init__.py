"""Builds ONNX graphs; knows nothing of how PyTorch programs are captured."""
