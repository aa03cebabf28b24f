#!/usr/bin/env python3
"""Measures how a workload scales over two cores, as towers and as MPI processes.

Start it in the project's root. The entrants take turns, and each keeps its best round.
"""

import argparse
import os

from race import HERE, STEPS, measure, python_of

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="dcgan28")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    cores = [str(core) for core in sorted(os.sched_getaffinity(0))[:2]]
    one, two = (["taskset", "-c", ",".join(cores[:count])] for count in (1, 2))
    common = [args.workload, "--steps", str(STEPS[args.workload])]
    entrants = {
        "one tower on one core": [*one, "./run", "bench", *common, "--towers", "1"],
        "two towers": [*two, "./run", "bench", *common, "--towers", "2"],
        "two processes": [*two, "./run", "mpi", "2", "bench", *common],
        "pytorch": [*two, python_of("pytorch"), str(HERE / "pytorch_step.py"), *common, "--processes", "2"],
    }
    rounds = [{name: measure(name, command) for name, command in entrants.items()} for _ in range(args.rounds)]
    rate = {name: max(results[name]["images_per_s"] for results in rounds) for name in entrants}
    for name in entrants:
        print(f"{name:22} {rate[name]:9.1f} images/s")
    for faster, slower in (
        ("two towers", "one tower on one core"),
        ("two processes", "two towers"),
        ("two processes", "pytorch"),
    ):
        print(f"{faster} against {slower}: {rate[faster] / rate[slower]:.2f}x")
