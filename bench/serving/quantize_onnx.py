"""Usage: quantize_onnx.py FLOAT.onnx INT8.onnx. ONNX Runtime's own static int8, calibrated on noise."""

import sys

import numpy as np
import onnxruntime
from onnxruntime import quantization


class Noise:
    def __init__(self, model: str) -> None:
        ports = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).get_inputs()
        shapes = {port.name: [size if isinstance(size, int) else 1 for size in port.shape] for port in ports}
        random = np.random.default_rng(0)
        self.batches = [{name: random.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes.items()}]

    def get_next(self) -> object:
        return self.batches.pop() if self.batches else None


source, target = sys.argv[1:]
# Unsigned inputs and weights of seven bits, as in ours.
quantization.quantize_static(
    source, target, Noise(source), per_channel=True, reduce_range=True, activation_type=quantization.QuantType.QUInt8
)
