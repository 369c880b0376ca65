"""The fast forms of a network: ONNX Runtime on a CPU, and CUDA graphs on a GPU."""
