"""The workload `stylegan2` in eager PyTorch: a small StyleGAN2 on random pictures of 32x32x3.

Weights are equalized, and every activation is a leaky ReLU of slope 0.2, times the root of 2. The mapping has four
layers of 128 at a hundredth of the rate. The generator enlarges bilinearly and adds up each size's colours. The
residual discriminator pools, and sees its pictures with other colours, shifted, and with a hole. A step updates G and
its average, in every 4th the path length on half a batch, then D, and in every 16th R1.
"""

import argparse
import json
import resource
import time

import torch  # type: ignore[import-not-found]
import torch.nn.functional as F  # type: ignore[import-not-found]
from torch import Tensor

WIDTHS = (128, 128, 64, 32)
SIDE, LATENT, BATCH = 32, 128, 16


class Weights:
    """Makes each parameter when it is first asked for."""

    def __init__(self, layout: torch.memory_format) -> None:
        self.layout = layout
        self.all: dict[str, Tensor] = {}

    def get(self, name: str, *shape: int, deviation: float = 0) -> Tensor:
        if name not in self.all:
            value = torch.randn(shape) * deviation
            self.all[name] = (value.to(memory_format=self.layout) if value.ndim == 4 else value).requires_grad_()
        return self.all[name]

    def dense(self, name: str, x: Tensor, units: int, rate: float = 1) -> Tensor:
        w = self.get(name, units, x.shape[1], deviation=1 / rate)
        return F.linear(x, w * (rate * x.shape[1] ** -0.5), self.get(name + ".b", units) * rate)

    def filter(self, name: str, x: Tensor, width: int, size: int) -> Tensor:
        return self.get(name, width, x.shape[1], size, size, deviation=1) * (x.shape[1] ** -0.5 / size)

    def conv(self, name: str, x: Tensor, width: int, size: int) -> Tensor:
        return activation(F.conv2d(x, self.filter(name, x, width, size), self.get(name + ".b", width), 1, size // 2))


def activation(x: Tensor) -> Tensor:
    return F.leaky_relu(x, 0.2) * 2**0.5


def mapping(g: Weights, count: int) -> Tensor:
    w = F.rms_norm(torch.randn(count, LATENT), [LATENT], eps=1e-8)
    for i in range(4):
        w = activation(g.dense(f"map{i}", w, LATENT, 0.01))
    return w


def modulated(g: Weights, name: str, x: Tensor, style: Tensor, width: int, size: int) -> Tensor:
    scales, w = g.dense(name + ".style", style, x.shape[1]) + 1, g.filter(name, x, width, size)
    y, bias = F.conv2d(x * scales[..., None, None], w, None, 1, size // 2), g.get(name + ".b", width, 1, 1)
    if size == 1:
        return y + bias
    norms = (F.linear(scales**2, (w**2).sum((2, 3))) + 1e-8).rsqrt()
    noise = torch.randn_like(y[:, :1]) * g.get(name + ".noise")
    return activation(y * norms[..., None, None] + noise + bias)


def synthesis(g: Weights, styles: list[Tensor]) -> Tensor:
    x = g.get("constant", 1, WIDTHS[0], 4, 4, deviation=1).expand(len(styles[0]), -1, -1, -1)
    picture = None
    for i, (width, style) in enumerate(zip(WIDTHS, styles, strict=True)):
        if picture is not None:
            x, picture = (F.interpolate(each, scale_factor=2, mode="bilinear") for each in (x, picture))
            x = modulated(g, f"first{i}", x, style, width, 3)
        x = modulated(g, f"second{i}", x, style, width, 3)
        colors = modulated(g, f"rgb{i}", x, style, 3, 1)
        picture = colors if picture is None else picture + colors
    return picture


def generate(g: Weights) -> Tensor:
    first, second = mapping(g, BATCH), mapping(g, BATCH)
    cuts, mixes = torch.randint(1, 4, (BATCH, 1)), torch.rand(BATCH, 1) < 0.9
    return synthesis(g, [second.where(mixes & (cuts <= i), first) for i in range(4)])


def augmented(x: Tensor) -> Tensor:
    brightness, saturation, contrast = torch.rand(3, BATCH, 1, 1, 1)
    x = x + (brightness - 0.5)
    x = x.mean(1, keepdim=True).lerp(x, 2 * saturation)
    x = x.mean((1, 2, 3), keepdim=True).lerp(x, contrast + 0.5)
    columns = torch.arange(SIDE)
    rows = columns[:, None]
    down, across = torch.randint(9, (2, BATCH, 1, 1))
    x = F.pad(x, [4] * 4)[torch.arange(BATCH).view(-1, 1, 1), :, rows + down, columns + across]
    down, across = torch.randint(SIDE + 1, (2, BATCH, 1, 1)) - 0.5
    kept = ((rows - down).abs() >= 8) | ((columns - across).abs() >= 8)
    return x.movedim(3, 1) * kept[:, None]


def judge(d: Weights, pictures: Tensor) -> Tensor:
    x = d.conv("rgb", augmented(pictures).contiguous(memory_format=d.layout), WIDTHS[3], 1)
    for i in (3, 2, 1):
        skip = F.conv2d(F.avg_pool2d(x, 2), d.filter(f"skip{i}", x, WIDTHS[i - 1], 1))
        x = d.conv(f"second{i}", d.conv(f"first{i}", x, WIDTHS[i], 3), WIDTHS[i - 1], 3)
        x = (F.avg_pool2d(x, 2) + skip) * 2**-0.5
    deviations = (x.unflatten(0, (4, -1)).var(0, correction=0) + 1e-8).sqrt().mean((1, 2, 3), keepdim=True)
    x = d.conv("conv", torch.cat([x, deviations.tile(4, 1, 4, 4)], 1), 128, 3)
    return d.dense("score", activation(d.dense("fc", x.flatten(1), 128)), 1)


def squared_slopes(y: Tensor, x: Tensor) -> Tensor:
    return torch.autograd.grad(y.sum(), x, create_graph=True)[0].flatten(1).square().sum(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["stylegan2"])
    parser.add_argument("--steps", type=int, default=32)
    parser.add_argument("--channels-first", action="store_true")
    args = parser.parse_args()
    g, d = (Weights(torch.contiguous_format if args.channels_first else torch.channels_last) for _ in range(2))
    with torch.no_grad():
        judge(d, generate(g))
    optimizers = {net: torch.optim.Adam(net.all.values(), 0.0025, (0.0, 0.99), fused=True) for net in (g, d)}
    average = [value.detach().clone() for value in g.all.values()]
    real, mean_length = torch.rand(BATCH, 3, SIDE, SIDE) * 2 - 1, torch.tensor(0.0)

    def minimize(net: Weights, loss: Tensor) -> None:
        optimizers[net].zero_grad()
        loss.backward(inputs=list(net.all.values()))
        optimizers[net].step()

    for step in range(args.steps + 1):
        if step == 1:
            start = time.perf_counter()
        minimize(g, F.softplus(-judge(d, generate(g))).mean())
        with torch.no_grad():
            torch._foreach_lerp_(average, list(g.all.values()), 0.001)
        if step % 4 == 0:
            w = mapping(g, BATCH // 2)
            picture = synthesis(g, [w] * 4)
            lengths = squared_slopes(picture * torch.randn_like(picture) / SIDE, w).sqrt()
            mean_length = mean_length.lerp(lengths.detach().mean(), 0.01)
            minimize(g, 4 * 2 * (lengths - mean_length).square().mean())
        with torch.no_grad():
            fake = generate(g)
        minimize(d, (F.softplus(judge(d, fake)) + F.softplus(-judge(d, real))).mean())
        if step % 16 == 0:
            x = real.clone().requires_grad_()
            minimize(d, 16 * 0.1 / 2 * squared_slopes(judge(d, x), x).mean())

    rate = args.steps * BATCH / (time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    sizes = [sum(value.numel() for value in net.all.values()) for net in (g, d)]
    print(json.dumps({"images_per_s": rate, "peak_rss_mib": peak, "parameters": sizes}))


if __name__ == "__main__":
    main()
