import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from imagerec.runtime.threads import ThreadPool
from imagerec.settings.values import Settings
from imagerec.training.guard import Guard
from imagerec.training.optimizer import schedule_factor
from imagerec.training.shards import Shards


@pytest.mark.parametrize(
    ("schedule", "late"), [("linear", 0.25), ("cosine", 0.1464466), ("constant", 1)]
)
def test_schedules(schedule, late):
    settings = Settings(schedule=schedule, warmup=0.2)
    shares = [schedule_factor(settings, start, start + 0.1) for start in (0, 0.2, 0.8)]
    assert shares == pytest.approx([0.5, 1, late])


@given(st.integers(2, 300), st.integers(1, 64), st.integers(1, 64))
def test_an_epoch_shows_each_example_once_and_no_shard_is_empty(examples, batch_size, shard_size):
    shards = Shards(examples, Settings(batch_size=batch_size, shard_size=shard_size), ThreadPool())
    parts = [part for step in range(shards.steps_per_epoch) for part in shards.batch((0,), step)]
    assert sorted(np.concatenate(parts)) == list(range(examples))
    assert all(len(part) for part in parts)


@pytest.mark.parametrize(
    ("losses", "fault"),
    [
        ([2.3, 1.0, 0.5], None),
        ([2.3] * 9, None),  # Labels that cannot be learned are no divergence.
        ([2.3, 4.0, 1.0], None),
        ([2.3, math.nan], "finite"),
        ([2.3, 50], "exploded"),
        ([1.0, 5, 2.3], "stopped learning"),
    ],
)
def test_guard(losses, fault):
    guard = Guard(2.3)
    *early, last = [guard.fault(x, True, n == len(losses)) for n, x in enumerate(losses, 1)]
    assert not any(early)
    assert last is None if fault is None else fault in last
