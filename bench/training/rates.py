#!/usr/bin/env python3
"""Compares the rate of real training, with its data, samples and checkpoints, with that of `bench`:
the main job must reach 95% of it, and the 64x64 DCGAN on a folder of JPEGs 90%."""

import itertools
import json
import pathlib
import sys
import tempfile

from runs import MAIN_JOB, ROOT, RUN, new_parser, output_of, stats

# Photograph-like enough to cost as much to decode: smooth colours with some grain.
MAKE_JPEGS = """
import sys, numpy
from PIL import Image
random = numpy.random.default_rng(0)
for i in range(2000):
    smooth = Image.fromarray(random.integers(0, 256, (8, 8, 3), numpy.uint8)).resize((178, 218), Image.BICUBIC)
    grainy = numpy.asarray(smooth) + random.normal(0, 8, (218, 178, 3))
    Image.fromarray(grainy.clip(0, 255).astype(numpy.uint8)).save(f"{sys.argv[1]}/{i}.jpg", quality=80)
"""


def make_jpegs(folder: pathlib.Path) -> pathlib.Path:
    """With the Pillow of the tests' environment."""
    script = 'source "$0/tools/environment.sh" && environment "$0/tests/interop/environment.yml"'
    environment = output_of("bash", "-c", script, ROOT).strip()
    folder.mkdir()
    output_of(f"{environment}/bin/python", "-c", MAKE_JPEGS, folder)
    return folder


def training_rate(program: pathlib.Path, arguments: list[object]) -> float:
    """Images over time, from the first logged step to the last."""
    with tempfile.TemporaryDirectory() as folder:
        output_of(program, "train", *arguments, "--logdir", folder)
        lines = stats(pathlib.Path(folder))
    time = sum((b["step"] - a["step"]) / b["images_per_s"] for a, b in itertools.pairwise(lines))
    return (lines[-1]["step"] - lines[0]["step"]) / time


def compare(
    program: pathlib.Path, workload: str, bench_steps: int, arguments: list[object], target: float, rounds: int
) -> bool:
    bench, training = 0.0, 0.0
    for _ in range(rounds):
        result = json.loads(output_of(program, "bench", workload, "--steps", bench_steps).splitlines()[-1])
        bench = max(bench, result["images_per_s"])
        training = max(training, training_rate(program, arguments))
    print(
        f"{workload}: bench {bench:.1f} images/s, training {training:.1f}: {training / bench:.1%} (target {target:.0%})"
    )
    return training / bench >= target


def main() -> int:
    parser = new_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=1, help="each side keeps its best")
    parser.add_argument("--main-steps", type=int, default=525, help="enough for an epoch's end and a checkpoint")
    parser.add_argument("--picture-steps", type=int, default=70)
    parser.add_argument("--pictures", type=pathlib.Path, help="a folder of JPEGs; synthetic ones of 178x218 by default")
    options = parser.parse_args()
    program = options.program or RUN
    main_job: list[object] = [MAIN_JOB, "--steps", options.main_steps, "--set", "log.every=25"]
    passed = compare(program, "dcgan28", max(options.main_steps // 10, 5), main_job, 0.95, options.rounds)
    with tempfile.TemporaryDirectory() as scratch:
        pictures = options.pictures or make_jpegs(pathlib.Path(scratch, "pictures"))
        # Without the cache, so that every picture is decoded every time.
        job: list[object] = [ROOT / "examples/dcgan/pictures64.yaml", "--data", pictures]
        job += ["--steps", options.picture_steps, "--set", "data.cache_mib=0", "--set", "log.every=5"]
        passed &= compare(program, "dcgan64", max(options.picture_steps // 5, 5), job, 0.90, options.rounds)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
