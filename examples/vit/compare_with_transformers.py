#!/usr/bin/env python3
"""Checks that our ViT, with Google's published weights, gives PyTorch's logits. Needs torch and transformers."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from transformers import ViTForImageClassification

NAME = "google/vit-base-patch16-224"
TOLERANCE = 1e-3
ROOT = Path(__file__).resolve().parents[2]


def main() -> int:
    torch.manual_seed(0)
    grains = [torch.rand(1, 3, side, side) * 2 - 1 for side in (2, 8, 32, 224)]
    images = torch.cat([torch.nn.functional.interpolate(grain, 224, mode="bilinear") for grain in grains])
    with torch.no_grad():
        theirs = ViTForImageClassification.from_pretrained(NAME).eval()(images).logits.numpy()
    with tempfile.TemporaryDirectory() as folder:
        pictures, logits = f"{folder}/pictures.npy", f"{folder}/logits.npy"
        np.save(pictures, images.permute(0, 2, 3, 1).contiguous().numpy())
        weights = hf_hub_download(NAME, "model.safetensors")
        subprocess.run([ROOT / "run", "bazel", "run", "//examples/vit", "--", weights, pictures, logits], check=True)
        difference = np.abs(np.load(logits) - theirs).max()
    print(f"The logits run from {theirs.min():.1f} to {theirs.max():.1f}, and differ by at most {difference:.1e}.")
    return 0 if difference <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
