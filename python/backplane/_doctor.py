"""Why a backend is missing or slow."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from backplane import _native
from backplane._arguments import names
from backplane._rows import part


@dataclass(frozen=True)
class Symptom:
    """Something that `doctor` found.

    Attributes:
        severity: An error is a broken installation; a warning, something slower or out of reach; a note, no
            fault at all.
        backend: Empty if it is about no single one.
        topic: A fixed word for scripts. docs/doctor.md lists them.
    """

    severity: Literal["note", "warning", "error"]
    backend: str
    topic: str
    cause: str
    remedy: str

    def __str__(self) -> str:
        line = ": ".join(filter(None, (self.severity, self.backend, self.cause)))
        return f"{line}\n  {self.remedy}" if self.remedy else line


def doctor(backends: str | Iterable[str] = ()) -> list[Symptom]:
    """Examines each plugin, or those named, in a process of its own. The worst symptom is first."""
    return [part(Symptom, entry) for entry in json.loads(_native.diagnose(names(backends)))["symptoms"]]
