"""Writes trained networks, with real inputs and what ONNX Runtime makes of them.

Each gets a folder with model.onnx, input_N.npy and output_N.npy, for TestMoreNetworks.
Whisper also gets exact_0.npy, from PyTorch in float64.
minilm needs huggingface_hub, onnxruntime, numpy and tokenizers (before 1.0, as
transformers does). The others are exported here, so they need torch, transformers and
onnxscript too; vit needs pillow and torchvision, and whisper needs espeak-ng unless it
is given a recording.
"""

import argparse
import subprocess
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

Inputs = dict[str, NDArray[Any]]

# They differ in length, so that a batch of them is padded.
SENTENCES = [
    "The kettle is boiling.",
    "Berlin has about 3.7 million inhabitants, more than any other city in Germany.",
    "How do bees tell each other where the flowers are?",
    "After the storm had passed, the fishermen went down to the harbour and mended their nets.",
]
TEXT_AXES = {0: "batch", 1: "length"}


def export(model: Any, inputs: Inputs, axes: dict[int, str], path: Path) -> None:
    """Exports a model's first output, with the same axes of each input left open."""
    import torch

    class First(torch.nn.Module):  # type: ignore[misc, unused-ignore]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, values: list[Any]) -> Any:
            return self.model(**dict(zip(inputs, values, strict=True)))[0]

    torch.onnx.export(
        First().eval(),
        ([torch.from_numpy(value) for value in inputs.values()],),
        path,
        input_names=list(inputs),
        dynamic_shapes=([axes] * len(inputs),) if axes else None,
        verbose=False,
    )


def minilm(path: Path, _: argparse.Namespace) -> Inputs:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    name = "Xenova/all-MiniLM-L6-v2"
    path.symlink_to(hf_hub_download(name, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.enable_padding()
    batch = tokenizer.encode_batch(SENTENCES)
    return {
        "input_ids": np.array([e.ids for e in batch], np.int64),
        "attention_mask": np.array([e.attention_mask for e in batch], np.int64),
        "token_type_ids": np.array([e.type_ids for e in batch], np.int64),
    }


def reranker(path: Path, _: argparse.Namespace) -> Inputs:
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    queries = ["How many people live in Berlin?"] * len(SENTENCES)
    tokenizer = AutoTokenizer.from_pretrained(name)
    inputs = dict(tokenizer(queries, SENTENCES, padding=True, return_tensors="np"))
    export(
        AutoModelForSequenceClassification.from_pretrained(name),
        inputs,
        TEXT_AXES,
        path,
    )
    return inputs


def distilgpt2(path: Path, _: argparse.Namespace) -> Inputs:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    tokenizer = AutoTokenizer.from_pretrained(name, pad_token="<|endoftext|>")
    inputs = dict(tokenizer(SENTENCES[1:3], padding=True, return_tensors="np"))
    export(
        AutoModelForCausalLM.from_pretrained(name, use_cache=False),
        inputs,
        TEXT_AXES,
        path,
    )
    return inputs


def vit(path: Path, options: argparse.Namespace) -> Inputs:
    from PIL import Image
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    name = "google/vit-base-patch16-224"
    picture = Image.open(options.picture).convert("RGB")
    inputs = dict(
        AutoImageProcessor.from_pretrained(name)(picture, return_tensors="np")
    )
    export(AutoModelForImageClassification.from_pretrained(name), inputs, {}, path)
    return inputs


def read_sound(path: Path, rate: int) -> NDArray[np.float32]:
    """Returns the first channel of a 16-bit WAV file, at a sampling rate."""
    with wave.open(str(path)) as file:
        if file.getsampwidth() != 2:
            raise SystemExit(f"{path} does not have 16 bits a sample")
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")[
            :: file.getnchannels()
        ]
        at = np.arange(0, len(samples), file.getframerate() / rate)
    return np.array(np.interp(at, np.arange(len(samples)), samples / 32768), np.float32)


def whisper(path: Path, options: argparse.Namespace) -> Inputs:
    import torch
    from transformers import AutoFeatureExtractor, AutoModel

    name, rate, sound = "openai/whisper-tiny", 16000, options.sound
    if sound is None:
        sound = path.with_name("speech.wav")
        subprocess.run(["espeak-ng", "-w", sound, " ".join(SENTENCES)], check=True)
    extractor = AutoFeatureExtractor.from_pretrained(name)
    inputs = dict(
        extractor(read_sound(sound, rate), sampling_rate=rate, return_tensors="np")
    )
    encoder = AutoModel.from_pretrained(name).encoder
    export(encoder, inputs, {}, path)
    # Rounding grows so much in it that no two float32 runtimes agree to the usual tolerance.
    exact = encoder.double()(torch.from_numpy(inputs["input_features"]).double())[0]
    np.save(path.with_name("exact_0.npy"), exact.detach().float().numpy())
    return inputs


# Each writes a model, and returns its inputs by name.
NETWORKS: dict[str, Callable[[Path, argparse.Namespace], Inputs]] = {
    network.__name__: network
    for network in (minilm, reranker, distilgpt2, vit, whisper)
}


def write(name: str, options: argparse.Namespace) -> None:
    folder: Path = options.folder / name
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "model.onnx"
    path.unlink(missing_ok=True)
    inputs = NETWORKS[name](path, options)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    ordered = {port.name: inputs[port.name] for port in session.get_inputs()}
    for kind, values in (
        ("input", ordered.values()),
        ("output", session.run(None, ordered)),
    ):
        for n, value in enumerate(values):
            np.save(folder / f"{kind}_{n}.npy", np.ascontiguousarray(value))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "names", nargs="*", help=f"of {', '.join(NETWORKS)}; all if none is given"
    )
    parser.add_argument("--picture", type=Path, help="a photograph, for vit")
    parser.add_argument(
        "--sound", type=Path, help="speech in a 16-bit WAV file, for whisper"
    )
    options = parser.parse_intermixed_args()
    names = options.names or list(NETWORKS)
    if unknown := [name for name in names if name not in NETWORKS]:
        parser.error(f"there is no network called {unknown[0]}")
    if "vit" in names and options.picture is None:
        parser.error("vit needs --picture")
    for name in names:
        write(name, options)


if __name__ == "__main__":
    main()
