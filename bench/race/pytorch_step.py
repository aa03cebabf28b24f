#!/usr/bin/env python3
"""Times one GAN training step in PyTorch on the workloads of docs/performance.md.

The step is the towered trainer's: one forward pass, the gradients of both
losses, then one Adam update per network. Prints one JSON line.

On a GPU, `--mode eager` is PyTorch with its defaults. The other modes add what
a user can turn on: cuDNN's timing, TF32 for matrix products, and the fused Adam.
"""

import argparse
import json
import resource
import statistics
import tempfile
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
import torch.nn.functional as F
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

# name: (global batch, generator input, image)
SHAPES = {
    "mlp": (64, (64,), (784,)),
    "dcgan28": (128, (100,), (1, 28, 28)),
    "wgan_gp28": (64, (100,), (1, 28, 28)),
    "dcgan64": (64, (100,), (3, 64, 64)),
    "srgan": (8, (3, 24, 24), (3, 96, 96)),
}


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def conv(i: int, o: int, k: int, s: int, bias: bool = True) -> nn.Module:
    return nn.Conv2d(i, o, k, s, (k - 1) // 2, bias=bias)


def deconv(i: int, o: int, k: int, bias: bool = True) -> nn.Module:
    return nn.ConvTranspose2d(i, o, k, 2, (k - 1) // 2, bias=bias)


def networks(name: str) -> tuple[nn.Module, nn.Module]:
    bn, relu, seq = nn.BatchNorm2d, nn.ReLU, nn.Sequential

    def leaky() -> nn.Module:
        return nn.LeakyReLU(0.2)

    def down(i: int, o: int, k: int, s: int) -> nn.Module:
        return seq(conv(i, o, k, s, False), bn(o), leaky())

    def up(i: int, o: int, k: int) -> nn.Module:
        return seq(deconv(i, o, k, False), bn(o), relu())

    def project(c: int, side: int) -> nn.Module:
        return seq(nn.Linear(100, c * side * side, bias=False), nn.Unflatten(1, (c, side, side)), bn(c), relu())

    def score(n: int) -> nn.Module:
        return seq(nn.Flatten(), nn.Linear(n, 1))

    if name == "mlp":
        g = seq(nn.Linear(64, 256), relu(), nn.Linear(256, 256), relu(), nn.Linear(256, 784), nn.Tanh())
        d = seq(nn.Linear(784, 256), leaky(), nn.Linear(256, 256), leaky(), nn.Linear(256, 1))
    elif name in ("dcgan28", "wgan_gp28"):
        g = seq(project(128, 7), up(128, 64, 4), deconv(64, 1, 4), nn.Tanh())
        second = down(64, 128, 4, 2) if name == "dcgan28" else seq(conv(64, 128, 4, 2), leaky())
        d = seq(conv(1, 64, 4, 2), leaky(), second, score(128 * 49))
    elif name == "dcgan64":
        g = seq(project(512, 4), up(512, 256, 4), up(256, 128, 4), up(128, 64, 4), deconv(64, 3, 4), nn.Tanh())
        d = seq(conv(3, 64, 4, 2), leaky(), *(down(c, 2 * c, 4, 2) for c in (64, 128, 256)), score(512 * 16))
    else:
        blocks = [
            Residual(conv(64, 64, 3, 1, False), bn(64), nn.PReLU(), conv(64, 64, 3, 1, False), bn(64)) for _ in range(8)
        ]
        doubles = [seq(conv(64, 256, 3, 1), nn.PixelShuffle(2), nn.PReLU()) for _ in range(2)]
        trunk = Residual(*blocks, conv(64, 64, 3, 1, False), bn(64))
        g = seq(conv(3, 64, 3, 1), nn.PReLU(), trunk, *doubles, conv(64, 3, 3, 1), nn.Tanh())
        d = seq(conv(3, 64, 4, 2), leaky(), *(down(c, 2 * c, 4, 2) for c in (64, 128, 256)), score(512 * 36))
    return g, d


def losses(name: str, g: Callable, d: Callable, source: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    fake = g(source)
    on_real, on_fake = d(real), d(fake)
    if name == "wgan_gp28":
        mixed = torch.lerp(
            real, fake.detach().float(), torch.rand(len(real), 1, 1, 1, device=real.device)
        ).requires_grad_()
        (slope,) = torch.autograd.grad(d(mixed).sum(), mixed, create_graph=True)
        penalty = (slope.square().sum((1, 2, 3)).sqrt() - 1).square().mean()
        return -on_fake.mean(), on_fake.mean() - on_real.mean() + 10 * penalty
    g_loss = F.softplus(-on_fake).mean()
    if name == "srgan":
        g_loss = F.mse_loss(fake, real) + 1e-3 * g_loss
    return g_loss, 0.5 * (F.softplus(-on_real).mean() + F.softplus(on_fake).mean())


def captured(work: Callable[[], None]) -> Callable[[], None]:
    """As a CUDA graph, after the warming up on a side stream that capturing needs."""
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph.replay


def uploader(inputs: list[Tensor]) -> Callable[[], None]:
    """Refills `inputs` from pinned bytes on the host, which cross a step ahead, as Belfry's do."""
    pixels = [torch.randint_like(t, 256, dtype=torch.uint8, device="cpu").pin_memory() for t in inputs]
    landed = [t.cuda() for t in pixels]
    side = torch.cuda.Stream()

    def refill() -> None:
        torch.cuda.current_stream().wait_stream(side)
        for tensor, source in zip(inputs, landed, strict=True):
            torch.sub(source, 127.5, out=tensor).div_(127.5)
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for target, source in zip(landed, pixels, strict=True):
                target.copy_(source, non_blocking=True)

    return refill


def worker(rank: int, args: argparse.Namespace, rendezvous: str) -> None:
    torch.set_num_threads(args.threads // args.processes)
    if args.processes > 1:
        dist.init_process_group("gloo", f"file://{rendezvous}", rank=rank, world_size=args.processes)
    torch.manual_seed(0)
    batch, source_shape, image_shape = SHAPES[args.workload]
    batch = args.batch or batch
    g, d = (network.to(args.device) for network in networks(args.workload))
    source = torch.randn(batch // args.processes, *source_shape, device=args.device)
    real = torch.rand(batch // args.processes, *image_shape, device=args.device) * 2 - 1
    on_gpu = args.device == "cuda"
    has_defaults = on_gpu and args.mode == "eager"
    if on_gpu and not has_defaults:
        torch.backends.cudnn.benchmark = True
        torch.backends.cuda.matmul.allow_tf32 = True
    if args.mode != "eager":
        g, d = (m.to(memory_format=torch.channels_last) for m in (g, d))
        source, real = (t.contiguous(memory_format=torch.channels_last) if t.dim() == 4 else t for t in (source, real))
    states = [dict(m.named_parameters()) | dict(m.named_buffers()) for m in (g, d)]

    def gradients(g_state: dict, d_state: dict, source: Tensor, real: Tensor) -> list[Tensor]:
        with torch.autocast(args.device, torch.bfloat16, enabled=args.bf16, cache_enabled=not args.graphs):
            g_loss, d_loss = losses(
                args.workload,
                lambda x: torch.func.functional_call(g, g_state, x),
                lambda x: torch.func.functional_call(d, d_state, x),
                source,
                real,
            )
        g_vars, d_vars = ([v for v in s.values() if v.requires_grad] for s in (g_state, d_state))
        return [*torch.autograd.grad(g_loss, g_vars, retain_graph=True), *torch.autograd.grad(d_loss, d_vars)]

    inputs = (*states, source, real)
    if args.count_flops:
        traced = make_fx(gradients)(*inputs)
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            traced(*inputs)
        print(json.dumps({"workload": args.workload, "gflop_per_step": counter.get_total_flops() / 1e9}))
        return
    compute = gradients
    if args.mode == "compiled":  # Forward and backward as one graph, the most the compiler can be given.
        traced = make_fx(gradients)(*inputs)
        compute = torch.no_grad()(torch.compile(traced))
    variables = [*g.parameters(), *d.parameters()]
    fused = None if has_defaults else True
    optimizers = [
        torch.optim.Adam(m.parameters(), 2e-4, (0.5, 0.999), fused=fused, capturable=args.graphs) for m in (g, d)
    ]

    def update() -> None:
        grads = compute(*inputs)
        if args.processes > 1:
            flat = torch.cat([t.reshape(-1) for t in grads])
            dist.all_reduce(flat)
            parts = flat.div_(args.processes).split([t.numel() for t in grads])
            grads = [p.view(t.shape) for p, t in zip(parts, grads, strict=True)]
        for variable, grad in zip(variables, grads, strict=True):
            same_layout = grad.stride() == variable.stride()
            variable.grad = grad if same_layout else torch.empty_like(variable).copy_(grad)
        for optimizer in optimizers:
            optimizer.step()

    work = captured(update) if args.graphs else update
    refill = uploader([real, source] if args.workload == "srgan" else [real]) if on_gpu else lambda: None

    def seconds_per_step(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            refill()
            work()
        if on_gpu:
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / steps

    first_step = seconds_per_step(1)
    seconds_per_step(2)
    # Nobody waits for a GPU after each step.
    seconds = (
        seconds_per_step(args.steps) if on_gpu else statistics.median(seconds_per_step(1) for _ in range(args.steps))
    )
    if rank == 0:
        rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024 * args.processes
        result = {"images_per_s": batch / seconds, "first_step_s": first_step, "peak_rss_mib": rss}
        label = {"peer": f"pytorch {args.mode} x{args.processes}", "workload": args.workload}
        print(json.dumps(label | {k: round(v, 2) for k, v in result.items()}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=SHAPES)
    parser.add_argument("--mode", choices=["eager", "channels_last", "compiled"], default="channels_last")
    parser.add_argument("--threads", type=int, default=2, help="in all, over every process")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--batch", type=int, help="in place of the workload's")
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--graphs", action="store_true", help="replays the step as a CUDA graph")
    parser.add_argument("--count-flops", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.processes == 1:
            worker(0, options, "")
        else:
            mp.spawn(worker, (options, f"{folder}/rendezvous"), options.processes)
