"""What the profilers found, as plain data. docs/profiling.md explains it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from backplane import _native
from backplane._rows import part
from backplane._table import table


@dataclass(frozen=True)
class ScopeTime:
    """A host scope, over all the times that it was entered from its parent."""

    name: str
    count: int
    total_seconds: float
    children: Sequence["ScopeTime"]

    @property
    def self_seconds(self) -> float:
        """Outside its children."""
        return self.total_seconds - sum(child.total_seconds for child in self.children)


@dataclass(frozen=True)
class KernelTime:
    """A kernel, over all its launches on one device. Each of its metrics is the mean of a launch."""

    device: str
    name: str
    count: int
    total_seconds: float
    min_seconds: float
    max_seconds: float
    metrics: Mapping[str, float]


@dataclass(frozen=True)
class Launch:
    """One run of a kernel. It begins on the clock of `time.monotonic`."""

    device: str
    name: str
    begin_seconds: float
    seconds: float


def _scopes(entries: Sequence[Mapping[str, Any]]) -> list[ScopeTime]:
    return [part(ScopeTime, {**entry, "children": _scopes(entry["children"])}) for entry in entries]


def _scope_lines(scopes: Sequence[ScopeTime], indent: str = "") -> Iterator[list[str]]:
    for each in scopes:
        times = map(_native.format_duration, (each.total_seconds, each.self_seconds))
        yield [indent + each.name, str(each.count), *times]
        yield from _scope_lines(each.children, indent + "  ")


@dataclass(frozen=True)
class Profile:
    """The tree of host scopes, the kernels with the longest first, and notes of what is missing and why.

    `launches` is filled only in a trace.
    """

    scopes: Sequence[ScopeTime]
    kernels: Sequence[KernelTime]
    launches: Sequence[Launch]
    notes: Sequence[str]

    @classmethod
    def _of(cls, entry: Mapping[str, Any]) -> "Profile":
        kernels = [part(KernelTime, kernel) for kernel in entry["kernels"]]
        launches = [part(Launch, launch) for launch in entry["launches"]]
        return cls(_scopes(entry["scopes"]), kernels, launches, entry["notes"])

    def __str__(self) -> str:
        kernels = [
            [f"{each.device} {each.name}", str(each.count), _native.format_duration(each.total_seconds)]
            for each in self.kernels
        ]
        sections = [
            table(["scope", "count", "total", "self"], list(_scope_lines(self.scopes))),
            table(["kernel", "count", "total"], kernels),
            "\n".join(self.notes),
        ]
        return "\n\n".join(filter(None, sections))
