"""Races whole ONNX models against ONNX Runtime."""
