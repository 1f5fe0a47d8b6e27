"""The way of a workload from compare() to its worker processes: a pickle in a private folder."""

import contextlib
import pickle
import runpy
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from backplane import _native
from backplane._workloads import Measurable
from backplane.errors import InvalidInput

serving = False
# The process that compares needs no pickle to have its own workloads.
_own: dict[Path, tuple[Measurable, int]] = {}


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        unreachable = not hasattr(sys.modules["__main__"], "__file__")
        if unreachable and callable(value) and getattr(value, "__module__", None) == "__main__":
            raise pickle.PicklingError(f"{value!r} was defined interactively")
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    """Runs the caller's script, under another name, only if the workload refers to it."""

    script = ""
    module: str | None = None
    namespace: dict[str, Any] | None = None

    def find_class(self, module: str, name: str) -> Any:
        if module != "__main__":
            return super().find_class(module, name)
        if self.module:
            return super().find_class(self.module, name)
        if self.namespace is None:
            self.namespace = runpy.run_path(self.script, run_name="__backplane_worker__")
        outermost, *inner = name.split(".")
        found = self.namespace[outermost]
        for part in inner:
            found = getattr(found, part)
        return found


@contextlib.contextmanager
def stored(workloads: Sequence[Measurable], seed: int, folder: str) -> Iterator[list[Path]]:
    main = sys.modules["__main__"]
    origin = (getattr(main, "__file__", ""), getattr(main.__spec__, "name", None), sys.argv)
    files = {Path(folder, f"{place}.pickle"): (each, seed) for place, each in enumerate(workloads)}
    for path, job in files.items():
        with path.open("wb") as file:
            pickle.dump(origin, file)
            try:
                _Pickler(file).dump(job)
            except (pickle.PicklingError, AttributeError, TypeError) as error:
                raise InvalidInput(
                    f"a {type(job[0]).__name__} cannot reach a fresh process: {error}. Define it at the "
                    "top of a module or script, or time it here with measure()"
                ) from error
    _own.update(files)
    try:
        yield list(files)
    finally:
        for path in files:
            del _own[path]


def load(path: Path) -> _native.Workload:
    """The native module's factory of workloads, on both sides."""
    if path in _own:
        workload, seed = _own[path]
    else:
        with path.open("rb") as file:
            script, module, sys.argv = pickle.load(file)
            unpickler = _Unpickler(file)
            unpickler.script, unpickler.module = script, module
            workload, seed = unpickler.load()
    return workload._workload(seed)


def serve() -> None:
    """Does the job that the environment names, and exits."""
    global serving  # noqa: PLW0603
    serving = True
    _native.serve()
