#!/usr/bin/env python3
"""Races the Predictor against ONNX Runtime on exports of the examples. Start it in the project's root.

The two take turns, and each keeps its best round. The models are untrained, which changes no time.
An int8 model has every layer in bytes, and also races our own floats.
"""

import argparse
import pathlib
import subprocess
import tempfile

# name: (configuration, [(batch, the side of pictures of any size)])
MODELS = {
    "dcgan28": ("dcgan/published.yaml", [(1, 0), (64, 0)]),
    "dcgan64": ("dcgan/pictures64.yaml", [(1, 0), (64, 0)]),
    "resnet18": ("resnet/imagenet.yaml", [(1, 0), (16, 0)]),
    "resnet18_int8": ("resnet/imagenet.yaml", [(1, 0), (16, 0)]),
    "alexnet": ("dorefa/alexnet.yaml", [(1, 0), (16, 0)]),
    "srgan": ("srgan/photographs.yaml", [(1, 32), (1, 128)]),
    "pix2pix": ("pix2pix/photographs.yaml", [(1, 256)]),
}
SETTINGS = {
    "pix2pix": ["--set", "pairs=grey", "--set", "depth=5", "--set", "normalization=instance"],
    "alexnet": ["--set", "bits=1,2,32"],
}
WRITE_PICTURES = """
import pathlib, sys, PIL.Image
for part in ("train/a", "train/b", "val/a", "val/b"):
    folder = pathlib.Path(sys.argv[1], part)
    folder.mkdir(parents=True)
    PIL.Image.effect_noise((288, 288), 64).convert("RGB").save(folder / "0.png")
"""


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout.strip()


def race(name: str, folder: pathlib.Path, python: str, rounds: int) -> None:
    configuration, cases = MODELS[name]
    run, ours, theirs, inputs = (folder / f"{name}{end}" for end in ("", ".belfry", ".onnx", ".npz"))
    quiet = ["--set", "samples.count=0", "--set", "validation.enabled=false", "--set", "log.histograms=false"]
    data = ["--data", folder / "data"]
    output_of(
        "./run",
        "train",
        f"examples/{configuration}",
        "--logdir",
        run,
        "--steps",
        0,
        *data,
        *quiet,
        *SETTINGS.get(name, []),
    )
    for export in (ours, theirs):
        output_of("./run", "export", run, "--out", export)
    contestants = [ours]
    if name.endswith("_int8"):
        contestants.insert(0, folder / "int8.belfry")
        output_of("./run", "export", run, "--out", contestants[0], "--int8", "--tolerance", 1000)
        output_of(python, "bench/serving/quantize_onnx.py", theirs, theirs)
    for batch, side in cases:
        commands: list[list[object]] = [[python, "bench/serving/time_onnx_runtime.py", theirs, inputs, batch, side]]
        commands += [[".build/bin/bench/serving/time_predictor", export, inputs] for export in contestants]
        times = [[float(output_of(*command, 0.5)) for command in commands] for _ in range(rounds)]
        peer, own, *floats = map(min, zip(*times, strict=True))
        case = f"{name}, batch {batch}" + (f", {side}x{side}" if side else "")
        print(
            f"{case:28} {own:8.2f} ms, ONNX Runtime {peer:8.2f} ms: {peer / own:.2f}x",
            *(f"(our float32 {time:.2f} ms: {time / own:.2f}x)" for time in floats),
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    output_of("./run", "bazel", "build", "//bench/serving:time_predictor")
    environment = output_of("bash", "-c", "source tools/environment.sh && environment tests/interop/environment.yml")
    with tempfile.TemporaryDirectory() as scratch:
        output_of(f"{environment}/bin/python", "-c", WRITE_PICTURES, f"{scratch}/data")
        for model in args.models:
            race(model, pathlib.Path(scratch), f"{environment}/bin/python", args.rounds)
