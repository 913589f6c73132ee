"""Exports networks and times their twins, for the Go program in this folder.

Each network gets a folder with model.onnx, inputs, PyTorch's output and twins.json. The
steps are:

  export    what is missing of those files
  cuda      PyTorch's captured graph, for each precision and batch
  products  cuBLAS on the products of a BERT-base layer
  cpu       ONNX Runtime, on the cores that this process may use

Each job is a process. They export and compile side by side, holding FOLDER/machine.lock
shared, and hold it alone to time. Other commands can take part with flock(1).
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import timing

NETWORKS = ("minilm", "bert", "vit", "resnet50", "mobilenet_v2")
STEPS = ("export", "cuda", "products", "cpu")


def numbers(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def work(args: argparse.Namespace, step: str, name: str, *case: str) -> None:
    """Imports are late since they take seconds of every core, which a timing would feel."""
    folder, machine = args.folder / name, args.folder / "machine.lock"
    folder.mkdir(exist_ok=True)
    with timing.lock(machine, shared=True):
        if step == "export":
            import export

            export.export(folder, max(args.batch + args.cpu_batch))
            return
        if step == "cuda":
            import cuda_twin

            measures = [cuda_twin.prepare(folder, case[0], b) for b in numbers(case[1])]
        elif step == "products":
            import product_twin

            measures = [lambda seconds: product_twin.measure(folder, seconds)]
        else:
            import cpu_twin

            measures = [lambda s: cpu_twin.measure(folder, args.cpu_batch, s)]
    with timing.lock(machine):
        for measure in measures:
            measure(args.time)
        # Ending the process releases the lock, after the driver has taken back its memory.
        os._exit(0)


def exported(folder: Path, rows: int) -> bool:
    import numpy as np

    output = folder / "output_0.npy"
    return output.exists() and len(np.load(output)) >= rows


def rounds(args: argparse.Namespace) -> list[list[list[str]]]:
    """Returns the jobs that can start at once, and those that need the exported files."""
    first, rows = [], max(args.batch + args.cpu_batch)
    for name in args.networks:
        if "export" in args.steps and not exported(args.folder / name, rows):
            first.append(["export", name])
        for precision in args.precision if "cuda" in args.steps else ():
            batches = [str(batch) for batch in args.batch]
            # Only compiling takes long enough to be worth a process for each batch.
            if precision in ("f32", "tf32"):
                batches = [",".join(batches)]
            first += [["cuda", name, precision, batch] for batch in batches]
    if "products" in args.steps:
        first.append(["products", "products"])
    return [first, [["cpu", name] for name in args.networks if "cpu" in args.steps]]


def succeeds(job: list[str]) -> bool:
    # Many compilers run at once, so a pool of threads or processes in each only gets in the way.
    quiet = {"TORCHINDUCTOR_COMPILE_THREADS": "1", "OMP_NUM_THREADS": "2"}
    command = [sys.executable, "-W", "ignore", *sys.argv, "--job", " ".join(job)]
    status = subprocess.run(command, env=quiet | os.environ, check=False).returncode
    if status != 0:
        print("FAILED:", *job, file=sys.stderr)
    return status == 0


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "networks",
        nargs="*",
        default=NETWORKS,
        help="these or any of torchvision's; NAME+dynamo uses the newer exporter",
    )
    parser.add_argument("--steps", help="default: all, or export,cpu without a card")
    parser.add_argument("--precision", default="f32,f16", help="of f32,tf32,f16,bf16")
    parser.add_argument("--batch", type=numbers, default="1,32", help="on the card")
    parser.add_argument("--cpu-batch", type=numbers, default="1,8")
    parser.add_argument("--time", type=float, default=0.3, help="seconds for each case")
    parser.add_argument("--job", help=argparse.SUPPRESS)
    args = parser.parse_args()
    usual = ",".join(STEPS) if Path("/dev/nvidiactl").exists() else "export,cpu"
    args.steps = (args.steps or usual).split(",")
    args.precision = args.precision.split(",")
    unknown = set(args.steps) - set(STEPS)
    if unknown := unknown | set(args.precision) - {"f32", "tf32", "f16", "bf16"}:
        parser.error(f"no such step or precision: {', '.join(sorted(unknown))}")
    return args


def main() -> None:
    args = parse()
    if args.job:
        work(args, *args.job.split())
        return
    args.folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(2 * len(os.sched_getaffinity(0))) as pool:
        results = [ok for jobs in rounds(args) for ok in pool.map(succeeds, jobs)]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
