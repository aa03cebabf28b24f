#!/usr/bin/env python3
"""Races the Predictor against ONNX Runtime on exports of the examples. Start it in the project's root.

The two take turns, and each keeps its best round. The models are untrained, which changes no time.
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
    PIL.Image.new("RGB", (288, 288)).save(folder / "0.png")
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
    for batch, side in cases:
        peer, own = [], []
        for _ in range(rounds):
            peer.append(
                float(output_of(python, "bench/serving/time_onnx_runtime.py", theirs, inputs, batch, side, 0.5))
            )
            own.append(float(output_of(".build/bin/bench/serving/time_predictor", ours, inputs, 0.5)))
        case = f"{name}, batch {batch}" + (f", {side}x{side}" if side else "")
        print(
            f"{case:28} {min(own):8.2f} ms, ONNX Runtime {min(peer):8.2f} ms: {min(peer) / min(own):.2f}x", flush=True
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
