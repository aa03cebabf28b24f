#!/usr/bin/env python3
"""Trains the workload `mlp` on Fashion-MNIST, with checkpoints and summaries, and checks that its
resident memory in the last quarter of the run is that of the second."""

import pathlib
import statistics
import subprocess
import sys
import tempfile
import time

from runs import ROOT, RUN, command, new_parser, output_of

CONFIG = "data: {dataset: fashion-mnist}\ntrainer: {threads_per_device: 1}\n"
ALLOWED_GROWTH_MIB = 2


def resident_mib(process: int) -> float:
    for line in pathlib.Path(f"/proc/{process}/status").read_text().splitlines():
        if line.startswith("VmRSS:"):
            return int(line.split()[1]) / 1024
    return 0  # It has just ended.


def main() -> int:
    parser = new_parser(__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--towers", type=int, default=2)
    parser.add_argument("--batch-size", type=int, default=64)
    options = parser.parse_args()
    steps, program = options.steps, options.program
    if not program:
        output_of(RUN, "bazel", "build", "//bench/training:train_mlp")
        program = ROOT / ".build/bin/bench/training/train_mlp"
    sizes = []
    with tempfile.TemporaryDirectory() as scratch:
        config, log = pathlib.Path(scratch, "mlp.yaml"), pathlib.Path(scratch, "log")
        config.write_text(f"{CONFIG}towers: {options.towers}\nbatch_size: {options.batch_size}\n")
        arguments = command(program.resolve(), "train", config, "--steps", steps)
        with log.open("w") as stderr, subprocess.Popen(arguments, cwd=scratch, stderr=stderr) as process:
            while process.poll() is None:
                sizes.append(resident_mib(process.pid))
                time.sleep(0.1)
        if process.returncode:
            sys.exit(log.read_text()[-2000:])
    # Medians, since a checkpoint's copy of the variables comes and goes.
    quarters = [statistics.median(sizes[len(sizes) * i // 4 : len(sizes) * (i + 1) // 4]) for i in range(4)]
    print(f"resident MiB in each quarter of {steps} steps:", ", ".join(f"{size:.1f}" for size in quarters))
    return 0 if quarters[3] - quarters[1] <= ALLOWED_GROWTH_MIB else 1


if __name__ == "__main__":
    sys.exit(main())
