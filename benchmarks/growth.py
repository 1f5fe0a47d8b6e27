#!/usr/bin/env python3
"""How CPU time and peak memory grow when a job is ten times as large.

    benchmarks/growth.py build/bin/backplane [CASE...]

Each case runs the program at size 1, at a size and at ten times that. The first one's time is the cost of
starting, and is taken off both others. Proportion gives ratios near 10, and quadratic work 100. The status
is 1 if a ratio is above 25.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

HEAT = "heat input --backend reference"
ONCE = "--backend reference --iterations 1 --full"
INFER = f"infer input {ONCE}"
REPORT = "report input --html a.html --csv a.csv --markdown a.md"


def problem(size: list[int], steps: int = 1, rest: str = "") -> bytes:
    grid = f"grid.size = {size}\ntime = {{ step = 0.1, steps = {steps} }}\n"
    return f"{grid}[material]\ndiffusivity = 1\n{rest}".encode()


def lattice(boxes: int) -> bytes:
    """A grid that grows with its boxes, as one of voxels does."""
    corners = ([2 * (i // 400), 2 * (i // 20 % 20), 2 * (i % 20)] for i in range(boxes))
    rest = (
        f"[[material.box]]\nfrom = {at}\nto = {[x + 1 for x in at]}\ndiffusivity = 0.5\n" for at in corners
    )
    return problem([2 * (boxes // 400 + 1), 40, 40], rest="".join(rest))


def events(count: int) -> bytes:
    return problem(
        [4, 4, 4], count, "".join(f"[[event]]\nafter_steps = {i}\nset = 1\n" for i in range(count))
    )


def frames(count: int) -> bytes:
    return problem([8, 8, 8], count, '[output]\nframes = "a.npy"\nhistory = "a.csv"\n')


def layers(count: int) -> bytes:
    return "".join(f"ic1oc1iw{1 + i % 50}kw1nlayer{i}\n" for i in range(count)).encode()


def message(*fields: tuple[int, int | str | bytes]) -> bytes:
    """In protobuf's encoding."""
    out = bytearray()
    for number, value in fields:
        data = value.encode() if isinstance(value, str) else value
        for word in (number << 3, data) if isinstance(data, int) else (number << 3 | 2, len(data)):
            groups = [word >> shift & 127 for shift in range(0, max(word.bit_length(), 1), 7)]
            out += bytes(group | 128 for group in groups[:-1]) + bytes(groups[-1:])
        out += b"" if isinstance(data, int) else data
    return bytes(out)


def network(nodes: Iterable[tuple[str, list[str], str]]) -> bytes:
    """Of an input x0 and a constant c0, both 2 by 2. The last node gives the output."""
    listed = list(nodes)
    tensor = message((1, 1), (2, message((1, message((1, 2))), (1, message((1, 2))))))
    graph = message(
        (11, message((1, "x0"), (2, message((1, tensor))))),
        (12, message((1, listed[-1][2]))),
        (5, message((1, 2), (1, 2), (2, 1), (8, "c0"), (9, bytes(16)))),
        *(
            (1, message(*((1, name) for name in reads), (2, gives), (4, kind)))
            for kind, reads, gives in listed
        ),
    )
    return message((8, message((2, 17))), (7, graph))


def chain(count: int) -> bytes:
    """Layers that fold and fuse, with residuals."""
    block = (("MatMul", ("c0",)), ("Mul", ("c0",)), ("Add", ("x0",)), ("Relu", ()))
    return network((block[i % 4][0], [f"x{i}", *block[i % 4][1]], f"x{i + 1}") for i in range(count))


def fan(count: int) -> bytes:
    """Every value is alive at once, which the arena must plan."""
    names = [f"y{i}" for i in range(count - 1)]
    return network([*(("Tanh", ["x0"], name) for name in names), ("Sum", ["x0", *names], "y")])


def constants(count: int) -> bytes:
    """The import must evaluate each link of a chain of constants."""
    links = [
        (("Tanh", [f"c{i}"], f"c{i + 1}"), ("Exp", [f"c{i}"], f"e{i}"), ("Sin", [f"e{i}"], f"s{i}"))
        for i in range(count // 3)
    ]
    return network([*(node for link in links for node in link), ("Relu", ["x0"], "y")])


def rows(count: int, rivals: int) -> bytes:
    results = [
        {
            "workload": f"conv {i // rivals} f32",
            "backend": f"backend{i % rivals}",
            "variant": {"layout": "nhwc"},
            "status": "ok",
            "iterations": 100,
            "init_seconds": {"load": 0.01},
            "iteration_seconds": {"samples": [1e-3 * (1 + i % 7) + 1e-6 * j for j in range(10)]},
        }
        for i in range(count)
    ]
    return json.dumps({"schema": 1, "results": results}).encode()


@dataclass
class Case:
    name: str
    size: int
    content: Callable[[int], bytes]
    arguments: str


CASES = [
    Case("cells", 400_000, lambda cells: problem([max(cells // 10_000, 1), 100, 100], 4), HEAT),
    Case("steps", 100_000, lambda steps: problem([4, 4, 4], steps), HEAT),
    Case("boxes", 10_000, lattice, HEAT),
    Case("events", 10_000, events, HEAT),
    Case("frames", 3_000, frames, HEAT),
    Case("layers", 300, layers, f"conv --list input {ONCE}"),
    Case("nodes-chain", 10_000, chain, INFER),
    Case("nodes-eager", 10_000, chain, f"{INFER} --mode eager"),
    Case("nodes-fan", 10_000, fan, INFER),
    Case("nodes-constant", 10_000, constants, INFER),
    Case("rows", 1_000, lambda count: rows(count, 5), REPORT),
    Case("rivals", 100, lambda count: rows(count, count), REPORT),
]


def cost(program: Path, case: Case, size: int) -> tuple[float, float]:
    """CPU seconds and peak MiB."""
    with tempfile.TemporaryDirectory() as folder:
        # A child's peak starts from its parent's, so this process never holds an input.
        writer = multiprocessing.get_context("fork").Process(
            target=lambda: (Path(folder) / "input").write_bytes(case.content(size))
        )
        writer.start()
        writer.join()
        process = subprocess.Popen([program, *case.arguments.split()], cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{case.name} failed at size {size}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> int:
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= {case.name for case in CASES}:
        sys.exit(f"{__doc__}\nThe cases are {', '.join(case.name for case in CASES)}.")
    program = Path(sys.argv[1]).resolve()
    worst = 0.0
    print(f"{'case':15}{'size':>9}{'CPU s':>8}{'at 10x':>8}{'ratio':>7}{'MiB':>8}{'at 10x':>8}{'ratio':>7}")
    for case in CASES:
        if sys.argv[2:] and case.name not in sys.argv[2:]:
            continue
        start, small, large = (cost(program, case, size) for size in (1, case.size, 10 * case.size))
        noise = 0.01
        slower = (large[0] - start[0]) / max(small[0] - start[0], noise)
        larger = large[1] / small[1]
        worst = max(worst, slower, larger)
        times = f"{small[0]:8.2f}{large[0]:8.2f}{slower:7.1f}"
        print(f"{case.name:15}{case.size:9,}{times}{small[1]:8.0f}{large[1]:8.0f}{larger:7.1f}", flush=True)
    return 1 if worst > 25 else 0


if __name__ == "__main__":
    sys.exit(main())
