"""Usage: time_onnx_runtime.py MODEL.onnx INPUTS.npz BATCH SIDE SECONDS.

Writes random inputs, with SIDE for any open height and width, and prints the median milliseconds of
a warm call.
"""

import os
import statistics
import sys
import time

import numpy as np
import onnxruntime

model, arrays, batch, side, seconds = sys.argv[1:]
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = len(os.sched_getaffinity(0))
session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
inputs = {}
for port in session.get_inputs():
    shape = [size if isinstance(size, int) else int(side if axis else batch) for axis, size in enumerate(port.shape)]
    inputs[port.name] = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
np.savez(arrays, **inputs)
session.run(None, inputs)

times: list[float] = []
while sum(times) < float(seconds) or len(times) < 3:
    start = time.perf_counter()
    session.run(None, inputs)
    times.append(time.perf_counter() - start)
print(1000 * statistics.median(times))
