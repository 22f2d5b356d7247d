import pytest
from chispa import assert_df_equality
from pyspark.sql import functions as F

from spark_costsens import CostSensError, __version__
from spark_costsens.spark import batches
from spark_costsens.spark.guards import readable_errors


def test_another_version_on_the_executors_is_named(spark, monkeypatch):
    monkeypatch.setattr(batches, "__version__", "0.0.1")
    doubled = batches.map_to_arrays([F.col("id")], lambda batch: 2 * batch[0].to_numpy()[:, None], "double")
    with (
        pytest.raises(CostSensError, match=rf"driver runs spark-costsens 0\.0\.1, but an executor has {__version__}\."),
        readable_errors(),
    ):
        spark.range(1).select(doubled).collect()


@pytest.mark.short
def test_bundled_columns_come_back_in_their_order_with_their_nulls(spark):
    rows = [
        (1.5, "a", None, 2.0, float("inf"), 7, [1.0]),
        (None, None, 0.1, float("nan"), None, None, [2.0, 3.0]),
        (-2.0, "c", 1e300, 3.0, -0.25, 9, None),
    ]
    table = spark.createDataFrame(rows, "a float, b string, c double, d float, e double, f long, g array<float>")
    back = batches.map_batches(table.coalesce(1), iter, table.schema)
    assert_df_equality(back, table, allow_nan_equality=True)
