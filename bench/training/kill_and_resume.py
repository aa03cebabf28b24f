#!/usr/bin/env python3
"""Kills a narrow edition of the main job at random moments, resumes it on other devices each time, and compares
its last checkpoint and its losses with those of a run that went through."""

import pathlib
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time

from runs import MAIN_JOB, RUN, command, new_parser, output_of, stats

DEVICES = ["cpu:0,cpu:1", "cpu:1,cpu:0", "cpu:2,cpu:5"]
SETTINGS = ["width=8", "batch_size=32", "steps_per_epoch=50", "log.every=1"]
ENDLESS = 10**9


def newest_step(folder: pathlib.Path) -> int:
    files = folder.glob("checkpoint-*.safetensors")
    return max((int(file.stem.removeprefix("checkpoint-")) for file in files), default=0)


def kill_once(train: list[str], folder: pathlib.Path, chance: random.Random) -> bool:
    """Strikes at start-up, within a step or during a save. Tells whether a save was cut short."""
    first = newest_step(folder)
    arguments = [*train, "--logdir", str(folder), "--resume", "--steps", str(ENDLESS)]
    arguments += ["--checkpoint-every", "2", "--devices", chance.choice(DEVICES)]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        moment = chance.choice(["start", "step", "step", "save", "save"])
        if moment == "start":
            deadline = time.monotonic() + chance.uniform(0, 1)
            while time.monotonic() < deadline and newest_step(folder) == first:
                time.sleep(0.002)
        else:
            while process.poll() is None and newest_step(folder) == first:
                time.sleep(0.002)
            deadline = time.monotonic() + (1 if moment == "save" else chance.uniform(0, 0.12))
            while time.monotonic() < deadline and not (moment == "save" and any(folder.glob("*.safetensors.tmp"))):
                time.sleep(0.0005)
        process.kill()
        log = process.communicate()[1]
    if process.returncode != -signal.SIGKILL or "Passing over" in log:
        sys.exit(f"The run ended with {process.returncode}:\n{log[-2000:]}")
    return any(folder.glob("*.safetensors.tmp"))


def losses(folder: pathlib.Path) -> list[tuple[float, ...]]:
    return [(line["step"], line["g_loss"], line["d_loss"]) for line in stats(folder)]


def main() -> int:
    parser = new_parser(__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="of the moments")
    options = parser.parse_args()
    train = command(options.program or RUN, "train", MAIN_JOB, *(w for one in SETTINGS for w in ("--set", one)))
    chance = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as scratch:
        through, killed = pathlib.Path(scratch, "through"), pathlib.Path(scratch, "killed")
        output_of(*train, "--logdir", through, "--steps", 1)  # Builds, and fetches the data.
        shutil.rmtree(through)
        torn_saves = sum(kill_once(train, killed, chance) for _ in range(options.kills))
        print(f"{options.kills} kills, {torn_saves} of them within a save, up to step {newest_step(killed)}")
        steps = newest_step(killed) + 10
        output_of(*train, "--steps", steps, "--logdir", killed, "--resume")
        output_of(*train, "--steps", steps, "--logdir", through)
        last = f"checkpoint-{steps}.safetensors"
        same_bytes = (through / last).read_bytes() == (killed / last).read_bytes()
        same_losses = losses(through) == losses(killed)
    print(f"same checkpoint: {same_bytes}, same losses: {same_losses}")
    return 0 if same_bytes and same_losses else 1


if __name__ == "__main__":
    sys.exit(main())
