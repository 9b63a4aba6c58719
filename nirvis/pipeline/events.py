"""The progress events of `render_identity` and `RenderJob.run`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class JobStarted:
    """The engine is running. `completed_pair_count` counts the identities that earlier runs published."""

    device: str
    process_count: int
    completed_pair_count: int
    total_pair_count: int
    engine: str


@dataclass(frozen=True)
class PairsRendered:
    """`pair_count` more pairs are done."""

    pair_count: int


@dataclass(frozen=True)
class IdentityWarning:
    """An assumption about the identity `name` that the user must see."""

    name: str
    message: str


@dataclass(frozen=True)
class IdentityFailed:
    """The identity `name` is recorded in the dataset's `failed/` directory."""

    name: str
    message: str


@dataclass(frozen=True)
class JobFinished:
    """The last event. The counts are identities of the whole dataset, including those of earlier runs."""

    completed_count: int
    failed_count: int


type JobEvent = JobStarted | PairsRendered | IdentityWarning | IdentityFailed | JobFinished
