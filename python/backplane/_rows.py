"""The parts of a row of schema 1. Times are in seconds, and what was not measured is None."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, TypeVar


class Status(enum.StrEnum):
    """How a row's run ended. Only `ok` rows are ranked."""

    ok = "ok"
    unavailable = "unavailable"
    unsupported = "unsupported"
    wrong = "wrong"
    failed = "failed"
    timeout = "timeout"


@dataclass(frozen=True)
class Initialization:
    """The seconds that a job pays once. docs/timing.md says what each phase holds."""

    load: float
    device: float
    prepare: float
    allocate: float
    upload: float
    first_run: float | None
    total: float


@dataclass(frozen=True)
class IterationCost:
    """The steady seconds of one iteration. `low` and `high` bound the median at 95 %, given six samples."""

    median: float
    low: float | None
    high: float | None
    min: float
    max: float
    samples: list[float]


Part = TypeVar("Part")


def part(kind: type[Part], entry: Mapping[str, Any]) -> Part:
    """The dataclass whose fields `entry` has. Later releases may write more."""
    return kind(**{field.name: entry[field.name] for field in fields(kind)})  # type: ignore[arg-type]
