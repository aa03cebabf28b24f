"""Usage: stylegan2.py IN.npz OUT.npz LOSS. The example's four losses and their gradients, in PyTorch and in double.

It follows the paper where Belfry takes a short cut: each sample gets a modulated filter of its own.
"""

import itertools
import sys

import numpy as np
import torch
import torch.nn.functional as F

given = {name: torch.from_numpy(array).double() for name, array in np.load(sys.argv[1]).items()}
weights = {name: value.requires_grad_() for name, value in given.items() if name.startswith(("gen/", "discrim/"))}
draws = (given[f"draw/{i}"] for i in itertools.count())
SIZES, LAYERS = 3, 6
TAPS = torch.outer(*[torch.tensor([1.0, 3, 3, 1]).double() / 8] * 2)


def act(x):
    return F.leaky_relu(x, 0.2) * 2**0.5


def equalized(name):
    w = weights[name + "/W"]
    w = w / (w.numel() / w.shape[-1]) ** 0.5
    return w.permute(3, 2, 0, 1) if w.ndim == 4 else w


def dense(x, name, rate=1.0):
    return (x @ equalized(name) + weights[name + "/b"]) * rate


def conv(x, name, **options):
    return F.conv2d(x, equalized(name), weights.get(name + "/b"), **options)


def blur(x, before, after, gain=1):
    kernel = (TAPS * gain).expand(x.shape[1], 1, 4, 4)
    return F.conv2d(F.pad(x, (before, after) * 2), kernel, groups=x.shape[1])


def modulated(x, style, name, demodulate=True, up=False):
    filters = equalized(name) * (dense(style, name + "/style") + 1)[:, None, :, None, None]
    if demodulate:
        filters = filters * (filters.square().sum((2, 3, 4), keepdim=True) + 1e-8).rsqrt()
    if up:
        return blur(
            torch.stack([F.conv_transpose2d(a, w.transpose(0, 1), stride=2) for a, w in zip(x, filters, strict=True)]),
            1,
            1,
            4,
        )
    return torch.stack([F.conv2d(a, w, padding="same") for a, w in zip(x, filters, strict=True)])


def normalized(x):
    return x * (x.square().mean(1, keepdim=True) + 1e-8).rsqrt()


def mapping(classes):
    w = torch.cat([normalized(next(draws)), normalized(dense(classes, "gen/mapping/class"))], 1)
    for i in range(2):
        w = act(dense(w, f"gen/mapping/fc{i}", 0.01))
    return w


def synthesis(styles):
    x = weights["gen/synthesis/constant"].permute(2, 0, 1).expand(len(styles), -1, -1, -1)
    picture = None
    for layer in range(LAYERS - 1):
        name = f"gen/synthesis/layer{layer}"
        x = modulated(x, styles[:, layer], name + "/conv", up=layer % 2 == 1)
        noise = next(draws).permute(0, 3, 1, 2) * weights[name + "/noise/strength"]
        x = act(x + noise + weights[name + "/b"][:, None, None])
        if layer % 2 == 0:
            name = f"gen/synthesis/colors{layer // 2}"
            colors = modulated(x, styles[:, layer + 1], name + "/conv", False) + weights[name + "/b"][:, None, None]
            if picture is not None:
                spread = torch.zeros_like(colors)
                spread[:, :, ::2, ::2] = picture
                colors = colors + blur(spread, 2, 1, 4)
            picture = colors
    return picture


def discriminator(x, classes):
    x = act(conv(x, "discrim/colors"))
    for i in range(SIZES - 1, 0, -1):
        name = f"discrim/block{i}"
        skip = conv(blur(x, 1, 1)[:, :, ::2, ::2], name + "/skip")
        x = act(conv(blur(act(conv(x, name + "/conv", padding=1)), 2, 2), name + "/down", stride=2))
        x = (x + skip) / 2**0.5
    deviation = (x.reshape(4, len(x) // 4, -1).var(0, unbiased=False) + 1e-8).sqrt().mean(1).repeat(4)
    x = torch.cat([x, deviation[:, None, None, None].expand(-1, 1, *x.shape[2:])], 1)
    x = act(conv(x, "discrim/conv", padding=1)).permute(0, 2, 3, 1).flatten(1)
    return (dense(act(dense(x, "discrim/fc")), "discrim/score") * classes).sum(1)


def slope(y, x):
    return torch.autograd.grad(y.sum(), x, create_graph=True)[0]


classes = F.one_hot(given["label"].long(), 2).double()
real = given["image"].permute(0, 3, 1, 2).requires_grad_()
w, other = mapping(classes), mapping(classes)
cut = (1 + next(draws) * (LAYERS - 1)).floor()
mixed = (torch.arange(LAYERS)[:, None] >= cut) & (next(draws) < 0.9)
fake = synthesis(torch.where(mixed, other[:, None], w[:, None]))
on_real, on_fake = discriminator(real, classes), discriminator(fake, classes)

half = w[::2, None].repeat(1, LAYERS, 1)
picture = synthesis(half)
lengths = slope(picture * next(draws).permute(0, 3, 1, 2) / picture.shape[2], half).square().sum(2).mean(1).sqrt()
penalty = slope(on_real, real).square().sum()
if sys.argv[3] == "relativistic":
    g, d = F.softplus(on_real - on_fake), F.softplus(on_fake - on_real)
    penalty = penalty + slope(on_fake, fake).square().sum()
else:
    g, d = F.softplus(-on_fake), F.softplus(on_fake) + F.softplus(-on_real)
losses = {
    "g": g.mean(),
    "pl": 4 * 2 * (lengths - given["path_length/mean"].lerp(lengths.mean().detach(), 0.01)).square().mean(),
    "d": d.mean(),
    "r1": 16 * 0.1 / 2 * penalty / len(real),
}

results = {}
for loss, value in losses.items():
    own = {name: x for name, x in weights.items() if name.startswith("gen/" if loss in ("g", "pl") else "discrim/")}
    gradients = torch.autograd.grad(value, list(own.values()), retain_graph=True, materialize_grads=True)
    results |= {loss: value} | {f"{loss}/{name}": gradient for name, gradient in zip(own, gradients, strict=True)}
np.savez(sys.argv[2], **{name: value.detach().float().numpy() for name, value in results.items()})
