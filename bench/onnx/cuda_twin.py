"""PyTorch's captured graphs, from pinned host memory to pinned host memory.

Float32 is eager code. Half precision has channels last, cudnn.benchmark and torch.compile.
"""

from collections.abc import Callable
from pathlib import Path

import networks
import timing
import torch

HALVES = {"f16": torch.float16, "bf16": torch.bfloat16}


class Half(torch.nn.Module):  # type: ignore[misc]
    """A network in half precision that takes and gives float32."""

    def __init__(self, net: torch.nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        self.net = net.to(dtype=dtype, memory_format=torch.channels_last)
        self.dtype = dtype

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        if inputs[0].is_floating_point():
            inputs = (inputs[0].to(self.dtype, memory_format=torch.channels_last),)
        return self.net(*inputs).float()


def capture(
    net: Callable[..., torch.Tensor], inputs: networks.Inputs
) -> Callable[[], torch.Tensor]:
    pinned = [x.pin_memory() for x in inputs]
    sources = [x.cuda() for x in inputs]
    for _ in range(2):
        net(*sources)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = net(*sources)
    output = result.cpu().pin_memory()
    stream = torch.cuda.current_stream()

    # A graph does not keep its weights alive, so the function does.
    def replay(_weights: object = net) -> torch.Tensor:
        for source, x in zip(sources, pinned, strict=True):
            source.copy_(x, non_blocking=True)
        graph.replay()
        output.copy_(result, non_blocking=True)
        stream.synchronize()
        return output

    return replay


def allow_tf32(allow: bool) -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allow


@torch.no_grad()  # type: ignore[untyped-decorator]
def prepare(folder: Path, precision: str, batch: int) -> Callable[[float], None]:
    """Compiles and captures, and returns the function that times and records."""
    name = folder.name.removesuffix("+dynamo")
    net, inputs = networks.make(name).cuda(), networks.sample(name, batch)
    allow_tf32(False)
    exact = net(*(x.cuda() for x in inputs)).cpu()
    allow_tf32(precision == "tf32")
    if precision in HALVES:
        torch.backends.cudnn.benchmark = True
        net = Half(net, HALVES[precision])
        # cuDNN chooses its kernels by timing them, which others doing the same would spoil.
        with timing.lock(folder.parent / "tuning.lock"):
            net(*(x.cuda() for x in inputs)).cpu()
        net = torch.compile(net, dynamic=False)
    replay = capture(net, inputs)

    def measure(seconds: float) -> None:
        us = timing.median_us(replay, seconds)
        error = float((replay() - exact).norm() / exact.norm())
        timing.record(folder, f"{precision}@{batch}", us=us, error=error)

    return measure
