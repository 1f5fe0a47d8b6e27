import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import backplane as bp

PACKAGE = Path(bp.__file__).parent


def test_the_stub_is_that_of_the_native_module(tmp_path):
    pytest.importorskip("nanobind")
    command = [sys.executable, "-m", "nanobind.stubgen", "-q", "-m", "backplane._native", "-o"]
    subprocess.run([*command, tmp_path / "made.pyi"], check=True)
    advice = f"run {' '.join(command)} python/backplane/_native.pyi"
    assert (PACKAGE / "_native.pyi").read_text() == (tmp_path / "made.pyi").read_text(), advice
    assert (PACKAGE / "py.typed").exists()


@pytest.mark.parametrize("module", [bp, bp.heat, bp.onnx])
def test_all_that_is_public_has_a_docstring(module):
    public = [getattr(module, name) for name in module.__all__]
    public = [each for each in public if inspect.isclass(each) or inspect.isfunction(each)]
    members = [
        member
        for each in filter(inspect.isclass, public)
        for name, member in vars(each).items()
        if not name.startswith("_") and (inspect.isroutine(member) or isinstance(member, property))
    ]
    assert public and [each for each in public + members if not each.__doc__] == []


def test_the_command_is_the_program_of_the_same_version():
    command = [sys.executable, "-m", "backplane"]
    assert (
        bp.__version__
        in subprocess.run([*command, "--version"], check=True, capture_output=True, text=True).stdout
    )
    assert subprocess.run([*command, "nonsense"], check=False, capture_output=True).returncode == 2


def test_the_manuals_examples_run(root, run, tmp_path, monkeypatch):
    if not {"openmp", "reference"} <= set(bp._native.backend_names()):
        pytest.skip("the examples use the openmp backend")
    examples = re.findall(r"```python\n(.*?)```", (root / "docs/python.md").read_text(), re.DOTALL)
    (tmp_path / "model.onnx").symlink_to(root / "tests/data/onnx/segmenter/model.onnx")
    output = run("\n".join(examples))
    assert len(examples) > 3 and "numpy" in output
    assert "numpy" in (tmp_path / "heat.html").read_text()
