"""Times ONNX Runtime on an exported network, with a thread for each core that it may use."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import timing


def measure(folder: Path, batches: list[int], seconds: float) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(
        folder / "model.onnx", options, providers=["CPUExecutionProvider"]
    )
    for batch in batches:
        feed = {
            port.name: np.load(folder / f"input_{i}.npy")[:batch]
            for i, port in enumerate(session.get_inputs())
        }
        us = timing.median_us(partial(session.run, None, feed), seconds)
        timing.record(folder, f"cpu{threads}@{batch}", us=us)
