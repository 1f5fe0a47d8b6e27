"""What a call costs from Python, above the same call from C++. The target is under 5 µs.

    PYTHONPATH=build/python python benchmarks/python/call_benchmark.py build

The two take turns in one process, and each figure is the median over the turns.
"""

import argparse
import ctypes
import statistics
import sys
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import backplane as bp

TARGET = 5e-6
TURNS = 41
CALLS = 500


def seconds_each(call: Callable[[], object]) -> float:
    return timeit.timeit(call, number=CALLS) / CALLS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build of the strict preset")
    parser.add_argument("--backend", default="openmp")
    arguments = parser.parse_args()
    direct = ctypes.CDLL(arguments.build.resolve() / "benchmarks/python/libdirect_calls.so").seconds_per_call
    direct.restype = ctypes.c_double

    device = bp.Device(arguments.backend, threads=1)
    x, bias = bp.ones((1, 1, 3, 3), device=device), bp.ones(1, device=device)
    solver = bp.heat.Solver(bp.heat.Problem.two_stimuli((4, 4, 4)), device)
    calls: dict[str, Callable[[], object]] = {
        "conv": lambda: bp.conv(x, x, bias, stride=2, padding=(1, 1)),
        "advance": lambda: solver.advance(1),
        "empty": lambda: bp.empty((4, 4), device=device),
        "synchronize": device.synchronize,
    }
    print(f"{'call':<12} {'C++ µs':>8} {'Python µs':>10} {'added µs':>9}")
    worst = 0.0
    for name, call in calls.items():
        turns = [
            (direct(arguments.backend.encode(), name.encode(), CALLS), seconds_each(call))
            for _ in range(TURNS)
        ]
        native, python = map(statistics.median, zip(*turns, strict=True))
        added = statistics.median(ours - theirs for theirs, ours in turns)
        worst = max(worst, added)
        print(f"{name:<12} {native * 1e6:8.2f} {python * 1e6:10.2f} {added * 1e6:9.2f}")

    array = np.ones((1, 1, 3, 3), np.float32)
    exchanges: dict[str, Callable[[], object]] = {
        "from NumPy": lambda: bp.from_dlpack(array, device=device),
        "to NumPy": x.numpy,
    }
    for name, call in exchanges.items():
        print(f"{name:<12} {'':8} {statistics.median(seconds_each(call) for _ in range(TURNS)) * 1e6:10.2f}")
    return 0 if worst < TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
