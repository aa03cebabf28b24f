#!/usr/bin/env python3
"""Checks that our ResNet-18, with timm's published weights, gives timm's logits. Needs `pip install timm`."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

NAME = "resnet18.a1_in1k"
SIDE = 224
TOLERANCE = 1e-4
ROOT = Path(__file__).resolve().parents[2]


def make_pixels(paths: list[Path]) -> np.ndarray:
    """uint8[count, 224, 224, 3]: seeded noise of eight grains, then the given pictures."""
    random = np.random.default_rng(0)
    pictures = [Image.fromarray(random.integers(0, 256, (2**n, 2**n, 3), np.uint8)) for n in range(1, 9)]
    pictures += [Image.open(path).convert("RGB") for path in paths]
    return np.stack([ImageOps.fit(picture, (SIDE, SIDE)) for picture in pictures])


def timm_logits(pixels: np.ndarray) -> np.ndarray:
    model = timm.create_model(NAME, pretrained=True).eval()
    mean, deviation = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
    images = (torch.from_numpy(pixels) / 255 - mean) / deviation
    with torch.no_grad():
        return model(images.permute(0, 3, 1, 2)).numpy()


def our_logits(pixels: np.ndarray, weights: str) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        pictures, logits = f"{folder}/pictures.npy", f"{folder}/logits.npy"
        np.save(pictures, (pixels / 127.5 - 1).astype(np.float32))
        command = [str(ROOT / "run"), "bazel", "run", "//examples/resnet:logits", "--", weights, pictures, logits]
        subprocess.run(command, check=True)
        return np.load(logits)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", nargs="*", type=Path, help="to compare on, besides noise")
    pixels = make_pixels(parser.parse_args().pictures)
    weights = hf_hub_download(f"timm/{NAME}", "model.safetensors")
    theirs, ours = timm_logits(pixels), our_logits(pixels, weights)
    difference = np.abs(ours - theirs).max()
    passed = bool(difference <= TOLERANCE)
    print(f"Weights: {weights}")
    print(f"{len(pixels)} pictures, with logits from {theirs.min():.1f} to {theirs.max():.1f}")
    print(f"The largest difference is {difference:.1e}: {'within' if passed else 'NOT within'} {TOLERANCE:.0e}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
