"""Usage: node_tests.py BELFRY [-v] [PATTERN]. Runs the node tests of the installed `onnx` through `predict`.

It takes those whose tensors Belfry has and that draw no random numbers, and fails if any is wrong.
"""

import collections
import concurrent.futures
import pathlib
import re
import subprocess
import sys
import tempfile
import warnings

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

TYPES = {getattr(onnx.TensorProto, name) for name in ["FLOAT", "DOUBLE", "INT32", "INT64", "UINT8", "BOOL"]}
RANDOM = re.compile(r"bernoulli|random|training_dropout(?!_zero)")
# Releases before 1.22 expect a fractional length of the result here, unlike the standard and later ones.
OUTDATED = re.compile(r"resize_downsample_scales_\w+_align_corners")


def is_taken(case):
    ports = [*case.model.graph.input, *case.model.graph.output]
    is_outdated = OUTDATED.search(case.name) and onnx.__version__ < "1.22"
    return all(port.type.tensor_type.elem_type in TYPES for port in ports) and not (
        RANDOM.search(case.name) or is_outdated
    )


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def judge(belfry, case):
    graph = case.model.graph
    inputs, outputs = case.data_sets[0]
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        onnx.save(case.model, folder / "model.onnx")
        np.savez(folder / "in.npz", **{port.name: as_array(x) for port, x in zip(graph.input, inputs, strict=False)})
        command = [belfry, "predict", folder / "model.onnx", folder / "in.npz", "--out", folder / "out.npz"]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            return "refused" if done.returncode in (1, 2) else "wrong", done.stderr.replace(name, "").strip()
        results = dict(np.load(folder / "out.npz"))
    for port, wanted in zip(graph.output, map(as_array, outputs), strict=True):
        got = results[port.name]
        if got.shape != wanted.shape or got.dtype != (np.uint8 if wanted.dtype == bool else wanted.dtype):
            return "wrong", f"{port.name} is {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}"
        is_float = wanted.dtype.kind == "f"
        if not (np.allclose(got, wanted, case.rtol, max(case.atol, 1e-6), True) if is_float else (got == wanted).all()):
            return "wrong", f"{port.name} is {got.ravel()[:12]}, not {wanted.ravel()[:12]}"
    return "right", ""


def main(belfry, *words):
    warnings.simplefilter("ignore")
    pattern = next((word for word in words if word != "-v"), "")
    cases = [case for case in collect_testcases(None) if is_taken(case) and re.search(pattern, case.name)]
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        verdicts = list(pool.map(lambda case: judge(belfry, case), cases))
    for case, (verdict, reason) in zip(cases, verdicts, strict=True):
        if verdict == "wrong" or (verdict == "refused" and "-v" in words):
            print(verdict, case.name, " ".join(reason.split()))
    counts = collections.Counter(verdict for verdict, _ in verdicts)
    print(
        f"Of {len(cases)} tests, {counts['right']} are right, {counts['refused']} refused and {counts['wrong']} wrong."
    )
    return counts["wrong"] > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
