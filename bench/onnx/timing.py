"""How the twins take turns, are timed, and leave their figures for the Go program."""

import fcntl
import json
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def lock(path: Path, shared: bool = False) -> Iterator[None]:
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield


def median_us(run: Callable[[], object], seconds: float) -> float:
    """Runs three times to warm up, and then at least five times."""
    for _ in range(3):
        run()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def record(folder: Path, key: str, **figures: float) -> None:
    """Adds to the folder's twins.json. The caller has the machine to itself."""
    path = folder / "twins.json"
    twins = json.loads(path.read_text()) if path.exists() else {}
    twins[key] = {name: float(f"{value:.5g}") for name, value in figures.items()}
    path.write_text(json.dumps(twins, indent=1) + "\n")
    print(folder.name, key, json.dumps(twins[key]), flush=True)
