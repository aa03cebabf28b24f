#!/usr/bin/env python3
"""Compares `predict` and the Predictor with ONNX Runtime on any ONNX files, at two sizes each.

Start it in the project's root, with a Python that has onnxruntime. Floats are drawn, and integers
are tokens, or ones for a mask.
"""

import argparse
import json
import pathlib
import statistics
import subprocess
import tempfile
import time
from typing import Any

import numpy as np
import onnxruntime


def inputs_for(session: Any, batch: int, size: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    arrays = {}
    for port in session.get_inputs():
        shape = [n if isinstance(n, int) else size if axis else batch for axis, n in enumerate(port.shape)]
        if "float" in port.type:
            arrays[port.name] = random.uniform(-1, 1, shape).astype(np.float32)
        else:
            arrays[port.name] = random.integers(0, 1000 if port.name == "input_ids" else 1, shape) + (
                "mask" in port.name
            )
    return arrays


def milliseconds(session: Any, arrays: dict[str, Any], calls: int) -> float:
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        session.run(None, arrays)
        times.append(time.perf_counter() - start)
    time.sleep(0.3)  # Its threads spin for a while.
    return 1000 * statistics.median(times)


def race(model: str, batch: int, size: int, calls: int, rounds: int) -> None:
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    arrays = inputs_for(session, batch, size)
    wanted = session.run(None, arrays)[0]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/in.npz", **arrays)
        command = ["./run", "predict", model, f"{folder}/in.npz", "--out", f"{folder}/out.npz"]
        subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
        difference = np.abs(np.load(f"{folder}/out.npz")[session.get_outputs()[0].name] - wanted).max()
    bench = ["./run", "bench", model, "--batch", str(batch), "--size", str(size), "--steps", str(calls)]
    times = [
        (milliseconds(session, arrays, calls), json.loads(subprocess.check_output(bench))["step_ms"])
        for _ in range(rounds)
    ]
    theirs, ours = map(min, zip(*times, strict=True))
    print(
        f"{pathlib.Path(model).name:20} {batch} x {size}: differs by {difference:.1e},",
        f"{ours:.1f} ms against {theirs:.1f}, {theirs / ours:.2f}x",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--calls", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    for path in args.models:
        for batch, size in [(1, 224), (4, 112)]:
            race(path, batch, size, args.calls, args.rounds)
