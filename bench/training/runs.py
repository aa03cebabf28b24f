"""What the checks in this folder share."""

import argparse
import json
import pathlib
import subprocess
import sys

ROOT = pathlib.Path(__file__).resolve().parents[2]
RUN = ROOT / "run"
MAIN_JOB = ROOT / "examples/dcgan/published.yaml"


def new_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--program", type=pathlib.Path, help="to run in place of one built from this checkout")
    return parser


def command(*words: object) -> list[str]:
    return [str(word) for word in words]


def output_of(*words: object) -> str:
    """Runs a command, and ends the check if it fails."""
    done = subprocess.run(command(*words), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command(*words))} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def stats(folder: pathlib.Path) -> list[dict[str, float]]:
    """The whole lines of a run's stats.jsonl so far."""
    file = folder / "stats.jsonl"
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [json.loads(line) for line in lines]
