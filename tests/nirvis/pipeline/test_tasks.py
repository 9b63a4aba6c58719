import pytest

from nirvis import Spec
from nirvis.pipeline.tasks import plan_tasks


@pytest.mark.parametrize(
    ("engine", "pairs", "expected_partition_count"),
    [("cycles", 20, 4), ("cycles", 2, 2), ("batch", 20, 1), ("batch", 80, 2)],
)
def test_only_the_last_identities_are_partitioned(engine, pairs, expected_partition_count):
    tasks = plan_tasks(list("abcde"), 4, Spec(engine=engine, pairs=pairs))
    assert [task.name for task in tasks] == [*"abcd", *"e" * expected_partition_count]
    assert [task.partition_index for task in tasks[4:]] == list(range(expected_partition_count))
