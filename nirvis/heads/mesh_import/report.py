"""The messages that importing a head produces."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class ImportReport:
    notes: list[str] = field(default_factory=list)  # what was detected or assumed; `nirvis heads` prints these
    warnings: list[str] = field(default_factory=list)  # probable errors in the result; every command prints these
