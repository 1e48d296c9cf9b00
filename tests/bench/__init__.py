"""Races tuned kernels against ONNX Runtime and PyTorch. Start it with run.sh."""
