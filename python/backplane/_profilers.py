"""Running the profilers."""

import contextlib
import json
import os
from collections.abc import Iterable
from typing import Self

from backplane import _native
from backplane._arguments import names
from backplane._profile import Profile
from backplane.errors import InvalidInput


class scope(contextlib.ContextDecorator):
    """Adds the time of a `with` block, or of a decorated function, to the host scope `name`.

    Scopes nest with the framework's own, and are always on. Work still in a queue is not waited for.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f'a scope needs a name, as in @scope("load"), not {name!r}')
        self._name = name

    def __enter__(self) -> None:
        _native.begin_scope(self._name)

    def __exit__(self, *_: object) -> None:
        _native.end_scope()


def _current() -> Profile:
    return Profile._of(json.loads(_native.current_profile())["results"][0]["profile"])


class Profiler:
    """Records the host scopes and every device's kernels during a `with` block.

    It belongs to the whole process, so it sees all threads and does not nest.

    Args:
        trace: Keeps each launch too, and a timeline for `save_trace`.
        metrics: Hardware counters: "memory", "cache", "occupancy", "tensor", or the vendor's own names.
    """

    def __init__(self, *, trace: bool = False, metrics: str | Iterable[str] = ()) -> None:
        self._traces = bool(trace)
        self._metrics = names(metrics)
        self._running = False
        self._profile: Profile | None = None
        self._trace = ""

    def __enter__(self) -> Self:
        _native.start_profiler(self._traces, self._metrics)
        self._running = True
        return self

    def __exit__(self, *_: object) -> None:
        self._running = False
        _native.stop_profiler()
        self._profile = _current()
        self._trace = _native.current_trace() if self._traces else ""

    @property
    def profile(self) -> Profile:
        """What the block recorded, or has recorded so far."""
        if self._running:
            return _current()
        if self._profile is None:
            raise InvalidInput("there is no profile yet; use the Profiler in a `with` statement")
        return self._profile

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the timeline as Chrome's JSON, for Perfetto."""
        if not self._trace:
            raise InvalidInput("there is no trace; one is ready after a `with Profiler(trace=True)` block")
        _native.write_text(path, self._trace)
