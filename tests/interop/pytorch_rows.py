"""PyTorch's counterparts of rows of the op table. For each ROW.*.arguments in a folder, writes the
result and the gradients beside it, and for a module its weights and their gradients."""

import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional as fn
from torch.nn.utils import parametrizations, rnn

torch.set_default_dtype(torch.float64)


def channels_first(function):
    return lambda x, *rest: function(x.movedim(-1, 1), *rest).movedim(1, -1)


def resize(size, mode, antialias):
    return channels_first(lambda x: fn.interpolate(x, size, mode=mode, antialias=antialias))


def grid(**options):
    return channels_first(lambda x, places: fn.grid_sample(x, places, **{"align_corners": False, **options}))


def up_fir_down(taps, up, down, margins):
    def filtered(x):
        spread = x.new_zeros(*x.shape[:2], x.shape[2] * up, x.shape[3] * up)
        spread[:, :, ::up, ::up] = x
        row = torch.tensor(taps).flip(0)
        kernel = torch.outer(row, row).expand(x.shape[1], 1, -1, -1)
        return fn.conv2d(fn.pad(spread, margins), kernel, stride=down, groups=x.shape[1])

    return channels_first(filtered)


def heads(x, count):
    return x.reshape(*x.shape[:2], count, -1)


def attend(q, k, v, **options):
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    return fn.scaled_dot_product_attention(q, k, v, enable_gqa=True, **options).transpose(1, 2)


def rotate(x, base=10000, positions=None, interleaved=False):
    """As a product of complex numbers."""
    size = x.shape[-1]
    positions = torch.arange(x.shape[1]) if positions is None else positions
    angles = positions[..., None, None] * base ** (-torch.arange(0, size, 2) / size)
    pairs = (x[..., 0::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    turned = torch.complex(*pairs) * torch.exp(1j * angles)
    return torch.stack([turned.real, turned.imag], -1 if interleaved else -2).flatten(-2)


def sort(x, axis, descending=False):
    return x.sort(dim=axis, descending=descending, stable=True)


def classes_second(logits, labels, weight=None, **options):
    labels = labels.movedim(-1, 1) if labels.is_floating_point() else labels
    return fn.cross_entropy(logits.movedim(-1, 1), labels, None if weight is None else weight.double(), **options)


FUNCTIONS = {
    **{
        name: getattr(torch, name.lower())
        for name in [
            "Erf",
            "Log1p",
            "Expm1",
            "Log2",
            "Log10",
            "Tan",
            "Asin",
            "Acos",
            "Atan",
            "Atan2",
            "Sinh",
            "Cosh",
            "Asinh",
            "Acosh",
            "Atanh",
            "Ceil",
            "Trunc",
        ]
    },
    **{name: getattr(fn, name.lower()) for name in ["Gelu", "Silu", "Mish", "Relu6", "HardSigmoid", "HardSwish"]},
    **{"Logical" + name: getattr(torch, "logical_" + name.lower()) for name in ["Not", "And", "Or", "Xor"]},
    **{"MatMul" + name: torch.matmul for name in ["OfBroadcastBatches", "ByAMatrix", "ByAVector", "OfAVector"]},
    "GeluTanh": lambda x: fn.gelu(x, approximate="tanh"),
    "Mod": lambda a, b: a % b + a % -b * 2,
    "FloorDiv": lambda a, b: torch.div(a, b, rounding_mode="floor"),
    "ModOfIntegers": lambda a, b: a % b + a % -b * 10,
    "FloorDivOfIntegers": lambda a, b: a // b + a // -b * 100,
    "IsNan": lambda x: x.sqrt().isnan(),
    "IsFinite": lambda x: x.log().isfinite(),
    "Range": lambda x: x * torch.arange(-1, 2.3, 0.5) + torch.arange(len(x)).sum(),
    "CumSum": lambda x: x.cumsum(0) + x.flip(-1).cumsum(-1).flip(-1) * 2,
    "CumSumOfIntegers": lambda x: x.cumsum(1),
    "Prod": lambda x: x.prod(2).prod(0),
    "LogSumExp": lambda x: (x * 3).logsumexp((0, 2)),
    "Any": lambda x: x.clamp(min=0).any(1),
    "All": lambda x: x.all(1, keepdim=True),
    "SoftmaxOfRows": lambda x: x.softmax(-1) + (x * 2).log_softmax(-1),
    "EinsumOfBatches": lambda *x: torch.einsum("bqd,bkd->bqk", x),
    "EinsumOfThree": lambda *x: torch.einsum("...i,ij,j...->j...", x),
    "EinsumOfADiagonal": lambda *x: torch.einsum("bii,ca", x),
    "Stack": lambda a, b: torch.stack([a, b, a], -2),
    "Unstack": lambda x: x.unbind(1)[1] * x[:, 3:4].squeeze(1),
    "Flip": lambda x: x.flip(0, -1),
    "Roll": lambda x: x.roll((-4, 2), (0, 2)),
    "Triangles": lambda x: x.tril(1) + x.triu(-2) * 2,
    "Sort": lambda x: sort(x, 0).values + sort(x, -1, True).values * 2,
    "ArgSort": lambda x: sort(x, -1).indices + sort(x, 1, True).indices * 10,
    "PixelShuffle": channels_first(nn.PixelShuffle(3)),
    "PixelUnshuffle": channels_first(nn.PixelUnshuffle(2)),
    "GatherAlong": lambda x, places: x.gather(1, places),
    "ScatterAlong": lambda x, draws, values: x.scatter(1, sort(draws, 1).indices[:, :4], values),
    "ScatterAddAlong": lambda x, places, values: x.scatter_add(1, places, values),
    "GatherAt": lambda x, places: x[places.unbind(1)],
    "ScatterAt": lambda x, columns, values: x.index_put((2 - torch.arange(3), columns), values),
    "ScatterAddAt": lambda x, places, values: x.index_put(places.unbind(1), values, accumulate=True),
    "ResizeBicubic": resize((4, 9), "bicubic", False),
    "ResizeAntialiased": resize((3, 7), "bilinear", True),
    "ResizeAntialiasedBicubic": resize((9, 2), "bicubic", True),
    "AdaptiveAvgPool": channels_first(nn.AdaptiveAvgPool2d((3, 6))),
    "AdaptiveMaxPool": channels_first(nn.AdaptiveMaxPool2d((3, 2))),
    "UpFirDn": up_fir_down([0.5, 1, -0.25], 3, 2, (-2, 1, 2, -1)),
    "FirUpsample": up_fir_down([0.25, 0.75, 0.75, 0.25], 2, 1, (2, 1, 2, 1)),
    "FirDownsample": up_fir_down([0.125, 0.375, 0.375, 0.125], 1, 2, (1, 1, 1, 1)),
    "GridSample": grid(),
    "GridSampleAtBorders": grid(padding_mode="border", align_corners=True),
    "GridSampleReflected": grid(padding_mode="reflection"),
    "GridSampleNearest": grid(mode="nearest"),
    "AffineGrid": lambda x: fn.affine_grid(x, [2, 1, 3, 5], align_corners=False),
    "AffineGridToCorners": lambda x: fn.affine_grid(x, [2, 1, 4, 3], align_corners=True),
    "Convolve1D": channels_first(lambda x, w: fn.conv1d(x, w.permute(2, 1, 0), None, 2, 1, 2, groups=2)),
    "MaxPool1D": channels_first(nn.MaxPool1d(3, 2, 1)),
    "AvgPool1D": channels_first(nn.AvgPool1d(3)),
    "Convolve3D": channels_first(
        lambda x, w: fn.conv3d(x, w.permute(4, 3, 0, 1, 2), None, (1, 2, 2), 1, (2, 1, 1), groups=2)
    ),
    "MaxPool3D": channels_first(nn.MaxPool3d(3, 2, 1)),
    "AvgPool3D": channels_first(nn.AvgPool3d((3, 2, 2), (1, 2, 2))),
    "Attention": lambda q, k, v: attend(heads(q, 2), heads(k, 2), heads(v, 2)),
    "AttentionCausalAndGrouped": lambda q, k, v: attend(
        heads(q, 4), heads(k, 2), heads(v, 2), is_causal=True, scale=0.3
    ),
    "AttentionMaskedAndBiased": lambda q, k, mask, bias: attend(
        heads(q, 2), heads(k, 2), heads(k, 2), attn_mask=torch.where(mask != 0, bias, -torch.inf)
    ),
    "Rotary": lambda x: rotate(heads(x, 2)),
    "RotaryInterleaved": lambda x, positions: rotate(heads(x, 3), 100, positions, True),
    "HuberLoss": nn.HuberLoss(delta=1.5),
    "CrossEntropy": classes_second,
    "CrossEntropySmoothedWeightedAndIgnoring": lambda *x: classes_second(*x, label_smoothing=0.1, ignore_index=2),
    "CrossEntropyOfDistributions": lambda x, y, weight: classes_second(
        x, y.softmax(-1), weight, label_smoothing=0.2, reduction="none"
    ),
}


def plainly(module, x):
    return module(x)


def on_channels(module, x):
    return channels_first(module)(x)


def conditional(layer):
    return nn.ModuleDict({"bn": nn.BatchNorm2d(6, affine=False), "gain": layer(), "bias": layer()})


def condition(m, x, given):
    return on_channels(m.bn, x) * (1 + m.gain(given)[:, None, None]) + m.bias(given)[:, None, None]


def attend_to_earlier(m, x):
    x = x[:, :, 0]
    return m(x, x, x, attn_mask=nn.Transformer.generate_square_subsequent_mask(x.shape[1]))[0]


def grouped_attention():
    module = nn.ModuleDict({"out_proj": nn.Linear(8, 8, bias=False)})
    module.in_proj_weight = nn.Parameter(torch.empty(16, 8))
    return module


def attend_in_groups(m, x):
    q, k, v = fn.linear(x[:, :, 0], m.in_proj_weight).split([8, 4, 4], -1)
    return m.out_proj(attend(rotate(heads(q, 2)), rotate(heads(k, 1)), heads(v, 1)).flatten(2))


def recur(m, x, lengths=None, state=None):
    x = x[:, :, 0]
    if lengths is None:
        y, last = m(x, state)
    else:
        y, last = m(rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False), state)
        y = rnn.pad_packed_sequence(y, batch_first=True, total_length=x.shape[1])[0]
    return torch.cat([part.flatten() for part in (y, *last)])


MODULES = {
    "Linear": (nn.Linear(6, 6), plainly),
    "Conv1D": (nn.Conv1d(6, 4, 3, 2, 1, groups=2), on_channels),
    "Conv1DTranspose": (nn.ConvTranspose1d(6, 3, 3, 2), on_channels),
    "Conv3D": (nn.Conv3d(2, 3, 3, padding=1), on_channels),
    "LayerNormOfRows": (nn.LayerNorm(6), plainly),
    "LayerNormPerElement": (nn.LayerNorm([5, 6]), plainly),
    "RmsNorm": (nn.RMSNorm(6, 1e-5), plainly),
    "GroupNorm": (nn.GroupNorm(2, 6), on_channels),
    "WeightNorm": (parametrizations.weight_norm(nn.Linear(6, 5)), plainly),
    "WeightNormOfAFilter": (parametrizations.weight_norm(nn.Conv1d(6, 5, 3, padding=1)), on_channels),
    "ConditionalBatchNorm": (conditional(lambda: nn.Embedding(4, 6)), condition),
    "ConditionalBatchNormByVectors": (conditional(lambda: nn.Linear(5, 6, bias=False)), condition),
    "MultiHeadAttention": (nn.MultiheadAttention(6, 2, batch_first=True), attend_to_earlier),
    "MultiHeadAttentionAcross": (
        nn.MultiheadAttention(6, 3, kdim=5, vdim=5, batch_first=True),
        lambda m, x, keys, padding: m(x[:, :, 0], keys[:, :, 0], keys[:, :, 0], padding != 0)[0],
    ),
    "MultiHeadAttentionRotaryAndGrouped": (grouped_attention(), attend_in_groups),
    "Lstm": (nn.LSTM(5, 3, 2, batch_first=True), lambda m, x, *state: recur(m, x, state=state)),
    "LstmBothWaysWithLengths": (nn.LSTM(5, 3, bidirectional=True, batch_first=True), recur),
    "Gru": (nn.GRU(5, 3, bias=False, batch_first=True), lambda m, x: m(x[:, :, 0])[0]),
    "GruBothWaysWithLengths": (nn.GRU(5, 3, bidirectional=True, batch_first=True), recur),
}


def save(tensors, path):
    save_file({name: x.detach().contiguous().clone() for name, x in tensors.items()}, path)


def compute(path):
    torch.manual_seed(0)
    row = path.name.split(".")[0]
    arguments = [
        x.double().requires_grad_() if x.is_floating_point() else x.long() for _, x in sorted(load_file(path).items())
    ]
    model = nn.ModuleDict()
    if row in MODULES:
        model["m"], call = MODULES[row]
        for weight in model.parameters():
            weight.data = torch.randn(weight.shape, dtype=torch.float32).double() / 2
        model.zero_grad()
        result = call(model["m"], *arguments)
    else:
        result = FUNCTIONS[row](*arguments)
    results = {"result": result.double()}
    if result.requires_grad:
        results["seed"] = torch.randn(result.shape, dtype=torch.float32)
        result.backward(results["seed"])
        results |= {str(i): x.grad for i, x in enumerate(x for x in arguments if x.requires_grad)}
    save(results, path.with_suffix(".results"))
    save(model.state_dict(), path.with_suffix(".weights.safetensors"))
    save(
        model.state_dict() | {name: x.grad for name, x in model.named_parameters()},
        path.with_suffix(".gradients.safetensors"),
    )


for each in Path(sys.argv[1]).glob("*.arguments"):
    compute(each)
