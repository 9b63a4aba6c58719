"""The completion rate, which also sets the depth of the task queue."""

from types import SimpleNamespace

import pytest

from api.scheduler import progress
from nirvis.config.spec import Spec
from nirvis.dataset.store import Dataset


def test_rate_does_not_spike_at_the_start_and_follows_the_last_five_minutes(tmp_path, monkeypatch):
    clock = SimpleNamespace(now_s=0.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now_s))
    (tmp_path / "identities/ann").mkdir(parents=True)
    tracker = progress.ProgressTracker(Dataset(tmp_path, Spec()), list)
    tracker.start_rate_timer()
    tracker.record_completion("ann")
    assert tracker.compute_rate() == 1
    for rate in (4, 1):
        for _ in range(400 * rate):
            clock.now_s += 1 / rate
            tracker.record_completion("ann")
        assert tracker.compute_rate() == pytest.approx(rate, rel=0.01)
