"""Times cuBLAS on the half-precision products of a BERT-base layer."""

from pathlib import Path

import timing
import torch

# M, N and K, as in products.go.
SHAPES = (
    (128, 2304, 768),
    (128, 768, 3072),
    (4096, 2304, 768),
    (4096, 3072, 768),
    (4096, 768, 3072),
)
REPEATS = 200


def replay_us(x: torch.Tensor, w: torch.Tensor, repeats: int, seconds: float) -> float:
    y = torch.mm(x, w)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(repeats):
            torch.mm(x, w, out=y)

    def replay() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return timing.median_us(replay, seconds)


def product_us(x: torch.Tensor, w: torch.Tensor, seconds: float) -> float:
    """The difference between two replays leaves out what each run costs once."""
    short, long = (replay_us(x, w, n, seconds) for n in (REPEATS, 2 * REPEATS))
    return (long - short) / REPEATS


def measure(folder: Path, seconds: float) -> None:
    """Takes the better of the weights' two layouts."""
    for m, n, k in SHAPES:
        x = torch.randn(m, k, device="cuda").half()
        w = (torch.randn(k, n, device="cuda") / k**0.5).half()
        us = min(product_us(x, v, seconds / 4) for v in (w, w.t().contiguous().t()))
        timing.record(folder, f"{m}x{n}x{k}", us=us)
