"""A worker's render process: the pipeline's supervisor and render loop, with preemption and a health check."""

import functools
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from nirvis.config.spec import Device, EngineName, Spec
from nirvis.dataset.store import Dataset, IdentityWriter
from nirvis.heads.sources import open_source
from nirvis.pipeline.child import get_shared_value
from nirvis.pipeline.estimate import estimate_timeout_s
from nirvis.pipeline.events import IdentityWarning, PairsRendered
from nirvis.pipeline.identity import render_identity
from nirvis.pipeline.renderer import Renderer
from nirvis.pipeline.supervisor import SupervisedProcess, TaskOutcome

# Our estimate of a slice that is long relative to loading a head again (about 1 s), and short for a waiting user.
_TIME_SLICE_S = 10
_HEALTH_CHECK_SPEC = Spec(identities=1, pairs=1, size=32, quality="draft")
_HEALTH_CHECK_IDENTITY = "health-check"
_SOURCE_CACHE_SIZE = 4


@dataclass(frozen=True)
class RenderRequest:
    """Asks for the missing pairs of one identity."""

    writer: IdentityWriter
    sandbox_root: Path | None  # the head's files must be inside this directory
    preemption_flag: Path  # if this file exists after the time slice, the request returns early


@dataclass(frozen=True)
class RenderResult:
    outcome: TaskOutcome
    warnings: list[str]


class RenderProcess:
    """One long-lived renderer in a child process. A crash or timeout ends only the current request."""

    def __init__(self, device: Device, environment: Mapping[str, str]) -> None:
        self._process = SupervisedProcess(functools.partial(_RequestHandler, device), environment)
        self.devices_by_engine: dict[str, str] = {}  # an entry for each engine that passed the health check

    def set_thread_count(self, thread_count: int) -> None:
        """Set the render threads, starting with the next pair. Any thread may call this."""
        self._process.set_shared_value(thread_count)

    def render_pairs(
        self, request: RenderRequest, timeout_s: float, should_continue: Callable[[], bool]
    ) -> RenderResult:
        """Render until the identity is complete or preempted, or `should_continue` returns False. Does not publish.

        Raises:
            StorageError: The child process cannot write to the disk.
        """
        *events, outcome = self._process.run(request, timeout_s, should_continue)
        return RenderResult(outcome, [event.message for event in events if isinstance(event, IdentityWarning)])

    def run_health_check(self, engine: EngineName, should_continue: Callable[[], bool]) -> TaskOutcome:
        """Render a pair with `engine`. After a failure, retry once in a new process.

        The timeout allows for the first render on a GPU, which can compile kernels for many minutes.
        """
        spec = _HEALTH_CHECK_SPEC.apply_overrides({"engine": engine})
        for _ in range(2):
            *events, outcome = self._process.run(spec, estimate_timeout_s(spec), should_continue)
            if outcome.status == "completed":
                self.devices_by_engine[engine] = events[-1]
            if outcome.status in ("completed", "cancelled"):
                break
            self.stop()  # the previous identity may have left the engine in an invalid state
        return outcome

    def stop(self) -> None:
        self._process.stop()


class _RequestHandler:
    """Runs in the child process. A `Spec` requests a health check, whose last event is the device name."""

    def __init__(self, device: Device) -> None:
        self._renderer = Renderer(device, thread_count=1)
        self._open_source = functools.lru_cache(_SOURCE_CACHE_SIZE)(open_source)

    def __call__(self, request: RenderRequest | Spec) -> Iterator[object]:
        if isinstance(request, Spec):
            with tempfile.TemporaryDirectory() as directory:
                dataset = Dataset(Path(directory), request)
                yield from self._render_missing_pairs(IdentityWriter(dataset, _HEALTH_CHECK_IDENTITY, "check"), None)
            yield self._renderer.get_engine(request).device
            return
        deadline = time.monotonic() + _TIME_SLICE_S
        for event in self._render_missing_pairs(request.writer, request.sandbox_root):
            yield event
            # Preempt only after a pair, so that an identity whose head loads slowly still makes progress.
            if isinstance(event, PairsRendered) and time.monotonic() > deadline and request.preemption_flag.exists():
                break

    def _render_missing_pairs(self, writer: IdentityWriter, sandbox_root: Path | None) -> Iterator[object]:
        source = self._open_source(writer.dataset.spec, sandbox_root)
        self._renderer.set_thread_count(get_shared_value() or 1)
        for event in render_identity(self._renderer, source, writer, writer.list_missing_indices()):
            self._renderer.set_thread_count(get_shared_value() or 1)
            yield event
