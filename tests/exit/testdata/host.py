"""Uses libscale and ends in a given way: host.py DEVICE SCENE DELAY_MS FACTOR

program_test.go describes the scenes.
"""

import contextlib
import functools
import itertools
import pathlib
import sys
import threading
import time
from collections.abc import Callable

from scale import Library, ScaleError

device, scene = sys.argv[1:3]
delay, factor = int(sys.argv[3]) / 1000, int(sys.argv[4])
working = threading.Semaphore(0)


@functools.cache
def library() -> Library:
    return Library(str(pathlib.Path(__file__).with_name("libscale.so")))


def use(handle: int, by: int) -> int:
    assert library().apply(handle, [1] * 64) == [by] * 64
    return handle


def launch() -> None:
    handle = use(library().new(device, 2), 2)
    working.release()
    while True:
        use(handle, 2)


def build() -> None:
    for by in itertools.count(factor):
        library().free(use(library().new(device, by), by))


def load_and_build() -> None:
    library()
    working.release()
    build()


def start(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()


def refused(call: Callable[[], object]) -> None:
    with contextlib.suppress(ScaleError):
        call()
        sys.exit("a call that should have failed did not")


if scene == "idle":
    use(library().new(device, 2), 2)
elif scene == "failed":
    refused(lambda: library().new(device + "99", 2))
elif scene == "closed":
    stale = use(library().new(device, 2), 2)
    library().close()
    refused(lambda: use(stale, 2))
elif scene == "lazy":
    start(load_and_build)
    working.acquire()
    time.sleep(delay)
else:
    library()
    if scene != "starting":
        start(launch)
        working.acquire()
    start(build)
    time.sleep(delay)

# An interrupt ends Python through C's exit, where other signals just kill it.
with contextlib.suppress(KeyboardInterrupt):
    print("ready", flush=True)
    while scene == "signal":
        time.sleep(0.01)
