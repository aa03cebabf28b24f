"""Usage: run_onnx.py MODEL.onnx... Checks each model, and runs it on MODEL.in.npz into MODEL.out.npz."""

import pathlib
import sys

import numpy as np
import onnx
import onnxruntime

onnxruntime.set_default_logger_severity(3)
for path in map(pathlib.Path, sys.argv[1:]):
    print(path.name, end=" ", flush=True)
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    results = session.run(None, dict(np.load(path.with_suffix(".in.npz"))))
    names = [output.name for output in session.get_outputs()]
    np.savez(path.with_suffix(".out.npz"), **dict(zip(names, results, strict=True)))
