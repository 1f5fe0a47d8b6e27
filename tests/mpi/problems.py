"""Problems in which every cell differs, so that one in the wrong place shows."""

import math
import random
from pathlib import Path

from launch import write_npy


def write_problem(size, boundary, output="", time="step = 'auto', steps = 23"):
    """p.toml, with each way to give a field, and boxes and events across the cuts and at the ends."""
    dice = random.Random(1)
    cells = math.prod(size)
    squeezed = [extent for extent in size if extent > 1] or size
    write_npy("k.npy", size, [dice.uniform(0.5, 2) for _ in range(cells)], ">f4", fortran=True)
    write_npy("u.npy", squeezed, [dice.uniform(1, 9) for _ in range(cells)])
    write_npy("q.npy", size, [dice.randrange(-2, 4) for _ in range(cells)], "<i2")
    third = [extent // 3 for extent in size]
    half = [extent // 2 + 1 for extent in size]
    Path("p.toml").write_text(f"""
        grid = {{ size = {size}, spacing = [1, 0.8, 1.3] }}
        time = {{ {time} }}
        boundary = {{ {boundary} }}
        initial.value = 'u.npy'
        source = {{ value = 'q.npy', box = [{{ from = {third}, to = {half}, value = 5 }}] }}
        material.conductivity = 'k.npy'
        material.heat_capacity = 2
        material.box = [{{ to = {half}, heat_capacity = 0.7 }}]
        event = [{{ after_steps = 9, to = [1, 1, 1], set = 20 }},
                 {{ after_steps = 0, from = {third}, to = {half}, set = 3 }},
                 {{ after_steps = 14, from = {third}, at_least = 6 }}]
        output = {{ {output} }}
    """)


def all_output(size):
    corner = [extent - 1 for extent in size]
    slices = ", ".join(f"{{ file = '{axis}.png', axis = '{axis}' }}" for axis in "xyz")
    return (
        "frames = 'frames.npy', vtk = 'v.pvd', history = 'h.csv', every = 7, "
        f"probe = [{{ at = [0, 0, 0] }}, {{ at = {corner} }}], slice = [{slices}]"
    )
