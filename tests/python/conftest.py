import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import backplane as bp

HOST_BACKENDS = [name for name in ("reference", "openmp", "cpu") if name in bp._native.backend_names()]


@pytest.fixture
def root():
    return Path(__file__).resolve().parents[2]


@pytest.fixture(params=HOST_BACKENDS)
def backend(request):
    return request.param


@pytest.fixture(params=[name for name in HOST_BACKENDS if name != "cpu"])
def heat_backend(request):
    """oneDNN runs only the heat problems that are convolutions."""
    return request.param


@pytest.fixture
def mocks(monkeypatch):
    """Makes the plugins of tests/mocks known, and the cuda plugin on its emulator as "emulated"."""
    if "BACKPLANE_TEST_PLUGINS" not in os.environ:
        pytest.skip("BACKPLANE_TEST_PLUGINS does not name the mock plugins; run this through ctest")
    monkeypatch.setenv("BACKPLANE_PLUGIN_PATH", os.environ["BACKPLANE_TEST_PLUGINS"])
    monkeypatch.setenv("BACKPLANE_BACKEND", "reference")  # or "auto" would take a mock


@pytest.fixture
def opaque(mocks):
    """A device with a queue, whose buffers have no addresses."""
    return bp.Device("queued")


@pytest.fixture
def script(tmp_path):
    """Starts a script in a fresh interpreter, which reports leaks of the module's objects at exit."""
    started = []

    def start(source):
        path = tmp_path / "script.py"
        path.write_text(textwrap.dedent(source))
        command = [sys.executable, "-X", "dev", "-u", path]
        started.append(
            subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def run(script):
    """Returns what a script printed, having checked that it ended well and complained of nothing."""

    def finish(source):
        process = script(source)
        output, complaints = process.communicate(timeout=300)
        assert (process.returncode, complaints) == (0, "")
        return output

    return finish
