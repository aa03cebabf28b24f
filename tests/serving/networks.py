"""Usage: networks.py FOLDER. Writes narrow networks with random weights, and what PyTorch computes with them."""

import pathlib
import sys

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import save_file

folder = pathlib.Path(sys.argv[1])
torch.manual_seed(0)
a, b = torch.rand(2, 2, 35, 33, 3) * 2 - 1
weights = {}


def standardized(x):
    return ((x / 2 + 0.5 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])).permute(
        0, 3, 1, 2
    )


def conv(x, name, channels, kernel, stride=1):
    weight = torch.randn(channels, x.shape[1], kernel, kernel) / (kernel * x.shape[1] ** 0.5)
    return F.conv2d(x, weights.setdefault(name + ".weight", weight), None, stride, kernel // 2)


def norm(x, name):
    parts = ["running_mean", "running_var", "weight", "bias"]
    return F.batch_norm(x, *(weights.setdefault(f"{name}.{part}", torch.rand(x.shape[1]) + 0.5) for part in parts))


def resnet(x, kernels):
    x = F.max_pool2d(F.relu(norm(conv(x, "conv1", 4, 7, 2), "bn1")), 3, 2, 1)
    for stage, block in [(0, 0), (1, 0), (1, 1), (2, 0), (3, 0)]:
        name, stride, y = f"layer{stage + 1}.{block}.", 2 if stage and not block else 1, x
        for i, kernel in enumerate(kernels):
            y = conv(
                F.relu(y) if i else y,
                f"{name}conv{i + 1}",
                (16 if i == 2 else 4) << stage,
                kernel,
                stride if i == kernels.index(3) else 1,
            )
            y = norm(y, f"{name}bn{i + 1}")
        if x.shape != y.shape:
            x = norm(conv(x, name + "downsample.0", y.shape[1], 1, stride), name + "downsample.1")
        x = F.relu(x + y)
    weights.update({"fc.weight": torch.randn(3, x.shape[1]) / 50, "fc.bias": torch.randn(3)})
    return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


def vgg(x):
    module = 0
    for stage, count in enumerate([2, 2, 3, 3, 3]):
        for _ in range(count):
            x = conv(x, f"features.{module}", 4 << min(stage, 3), 3)
            x = F.relu(x + weights.setdefault(f"features.{module}.bias", torch.rand(x.shape[1]) / 9)[:, None, None])
            module += 2
        yield x / (x.norm(dim=1, keepdim=True) + 1e-10)
        x, module = F.max_pool2d(x, 2, ceil_mode=stage == 4), module + 1


wanted = {"a": a, "b": b, "lpips": 0}
for name, kernels in {"basic": [3, 3], "bottleneck": [1, 3, 1]}.items():
    wanted[name] = resnet(standardized(a), kernels)
    save_file(weights, folder / f"{name}.safetensors")
    weights.clear()
channels = {}
for i, (first, second) in enumerate(zip(vgg(standardized(a)), vgg(standardized(b)), strict=True)):
    lin = channels[f"lin{i}.model.1.weight"] = torch.rand(1, first.shape[1], 1, 1)
    wanted["lpips"] += F.conv2d((first - second) ** 2, lin).mean((1, 2, 3))
save_file(weights, folder / "vgg.safetensors")
torch.save(channels, folder / "lin.pth", _use_new_zipfile_serialization=False)
np.savez(folder / "wanted.npz", **{name: value.numpy() for name, value in wanted.items()})
