"""Kills a checkpointing run at random, and resumes it until it ends. Takes the program's path.

Its files must then be those of an undisturbed run. BACKPLANE_FULL_ABUSE makes it 100 kills.
"""

import json
import os
import random
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAM = Path(sys.argv[1]).resolve()
KILLS = 100 if "BACKPLANE_FULL_ABUSE" in os.environ else 10
STEPS = 600
PROBLEM = f"""
grid.size = [20, 16, 12]
time = {{ step = 0.1, steps = {STEPS} }}
material = {{ diffusivity = 1, box = [{{ to = [9, 9, 9], diffusivity = 0.2 }}] }}
boundary.x_low = {{ fixed = 1 }}
event = [{{ after_steps = 50, to = [4, 4, 4], set = 3 }}, {{ after_steps = 333, at_least = 0.2 }}]
output = {{ frames = "frames.npy", vtk = "frames.pvd", history = "history.csv", every = 7 }}
"""
RUN = "heat problem.toml --backend reference --final final.npy --checkpoint state --checkpoint-every 0.002"


def start(folder):
    (folder / "problem.toml").write_text(PROBLEM)
    resume = ["--resume", "state"] if (folder / "state").exists() else []
    return subprocess.Popen([PROGRAM, *RUN.split(), *resume], cwd=folder, stdout=subprocess.DEVNULL)


def saved_step(folder):
    if not (folder / "state").exists():
        return -1
    data = (folder / "state").read_bytes()
    (length,) = struct.unpack_from("<I", data, 20)
    return json.loads(data[32 : 32 + length])["step"]


def files_of(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def disturbed_run(folder, dice):
    """Returns the number of kills."""
    kills = 0
    while True:
        before = saved_step(folder)
        process = start(folder)
        # Most kills wait for progress, so that a busy machine too gets them in the midst of the work.
        while dice.random() < 0.99 and process.poll() is None and saved_step(folder) == before:
            time.sleep(0.001)
        time.sleep(dice.uniform(0, 0.02))
        seen = saved_step(folder)
        process.kill()
        status = process.wait()
        assert saved_step(folder) >= max(seen, before), "a checkpoint was lost"
        if status == 0:
            return kills
        assert status == -9, f"resuming from step {before} ended with status {status}"
        kills += 1
        if kills == KILLS or saved_step(folder) == STEPS:
            assert start(folder).wait() == 0
            return kills


with tempfile.TemporaryDirectory() as name:
    assert start(Path(name)).wait() == 0
    expected = files_of(Path(name))
    try:
        os.close(os.open(name, os.O_TMPFILE | os.O_WRONLY))
        leaves_nothing = True
    except OSError:
        leaves_nothing = False

dice = random.Random(0)
total = runs = 0
while total < KILLS:
    with tempfile.TemporaryDirectory() as name:
        total += disturbed_run(Path(name), dice)
        runs += 1
        found = {
            p: data for p, data in files_of(Path(name)).items() if leaves_nothing or p.suffix != ".partial"
        }
        assert found.keys() == expected.keys(), found.keys() ^ expected.keys()
        for path, data in expected.items():
            assert found[path] == data, f"{path} differs"
print(f"{total} kills in {runs} runs; each ended with the {len(expected)} files of the undisturbed run")
