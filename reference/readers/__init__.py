"""Readers of other formats. Each gives an ONNX model, without the format's own runtime."""
