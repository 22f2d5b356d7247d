"""An executor dies in the middle of the work, and the result is the same. Run by `make test-cluster`."""

import pandas as pd
import pytest

from spark_costsens import CostRatioResampler, CostSensitiveClassifier, ThresholdTuner, sweep_thresholds
from tests.tables import CONSTANT, FEATURES, PER_ROW, by_id


@pytest.fixture(autouse=True)
def only_on_a_cluster(request):
    if request.config.getoption("--spark") != "standalone":
        pytest.skip("needs real executors: --spark=standalone")


def dying(table, folder, fatal_read):
    """The same rows, but the executor that makes the nth read of a partition is killed, with its shuffle files."""
    reads = str(folder / "reads")

    def pass_on(batches):
        import os

        import psutil

        with open(reads, "ab", buffering=0) as tally:
            tally.write(b".")
            is_fatal = tally.tell() == fatal_read
        if is_fatal:
            executor = next(parent for parent in psutil.Process().parents() if parent.name() == "java")
            assert "CoarseGrainedExecutorBackend" in " ".join(executor.cmdline())
            open(f"{reads}.killed", "w").close()
            executor.kill()
            os._exit(1)
        yield from batches

    return table.mapInArrow(pass_on, table.schema)


def default_model(rows):
    return CostSensitiveClassifier(costs=PER_ROW, featuresCols=FEATURES, maxRows=600).fit(rows)


def fit(rows, healthy):
    return by_id(default_model(rows).transform(healthy), "score")


def resampling(rows, healthy):
    return by_id(CostRatioResampler(costs=CONSTANT, sampling="both").transform(rows))


def sweep(rows, healthy):
    best = ThresholdTuner(costs=PER_ROW, scoreCol="p").fit(rows).threshold
    return (
        sweep_thresholds(rows, PER_ROW, scoreCol="p")
        .toPandas()
        .sort_values("threshold", ignore_index=True)
        .assign(best=best)
    )


def scoring(rows, healthy):
    return by_id(default_model(healthy).transform(rows).repartition(2, "shop"), "score", "decision")


# The table has two partitions, so the second read ends a first pass, the fourth a second, and so on.
@pytest.mark.parametrize(
    ("work", "fatal_read"),
    [pytest.param(fit, 4, marks=pytest.mark.short), (resampling, 4), (sweep, 4), (sweep, 6), (scoring, 2)],
)
def test_the_result_is_the_same(payments_table, tmp_path, work, fatal_read):
    expected = work(payments_table, payments_table)
    found = work(dying(payments_table, tmp_path, fatal_read), payments_table)
    assert (tmp_path / "reads.killed").exists()
    pd.testing.assert_frame_equal(found, expected, rtol=1e-12)
