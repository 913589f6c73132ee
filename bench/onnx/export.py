"""Writes a network's model.onnx, its input_N.npy, and PyTorch's output_0.npy in float32."""

from pathlib import Path

import networks
import numpy as np
import torch


def write_model(name: str, net: torch.nn.Module, path: Path) -> None:
    """The batch is symbolic, and so is the length of text, as published models have it."""
    # An exporter may fix a dimension that the example has at 1.
    example, text = networks.sample(name, 2), name in networks.ENCODERS
    names = [f"x{i}" for i in range(len(example))]
    axes = {0: "batch", 1: "length"} if text else {0: "batch"}
    if path.parent.name.endswith("+dynamo"):
        shapes = [axes] * len(example)
        torch.onnx.export(net, example, path, input_names=names, dynamic_shapes=shapes)
        return
    # Without folding a file keeps its batch norms, for each runtime to fold.
    torch.onnx.export(
        net,
        example,
        path,
        input_names=names,
        dynamic_axes=dict.fromkeys(names, axes),
        dynamo=False,
        do_constant_folding=text or name == "vit",
    )


@torch.no_grad()  # type: ignore[untyped-decorator]
def export(folder: Path, rows: int) -> None:
    name = folder.name.removesuffix("+dynamo")
    net, inputs = networks.make(name), networks.sample(name, rows)
    write_model(name, net, folder / "model.onnx")
    for i, x in enumerate(inputs):
        np.save(folder / f"input_{i}.npy", x.numpy())
    torch.backends.cudnn.allow_tf32 = False
    device = "cuda" if torch.cuda.is_available() else "cpu"
    output = net.to(device)(*(x.to(device) for x in inputs))
    np.save(folder / "output_0.npy", output.cpu().numpy())
