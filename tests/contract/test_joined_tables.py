"""Rows that a join has removed are never checked, though Spark 3.5 likes to move a filter below the join."""

import pytest
from pyspark.sql import functions as F

import spark_costsens as cs
from tests.tables import CONSTANT, FEATURES, PER_ROW

LEARNING = {"costs": PER_ROW, "featuresCols": FEATURES, "idCol": "key", "weightCol": "w", "maxRows": 500}


def decided(rows):
    return cs.BayesDecider(costs=PER_ROW, probabilityCol="p").transform(rows)


def sizes(parts):
    return [part.count() for part in parts]


WORK = {
    "fit": lambda rows: cs.CostSensitiveClassifier(**LEARNING, timeCol="key", labelDelay=5).fit(rows).summary.rows,
    "tune": lambda rows: cs.ThresholdTuner(costs=PER_ROW, scoreCol="p", weightCol="w").fit(rows).threshold,
    "calibrate": lambda rows: cs.Calibrator(inputCol="p", weightCol="w").fit(rows).transform(rows).count(),
    "resample": lambda rows: cs.CostRatioResampler(costs=CONSTANT, idCol="key").transform(rows).count(),
    "split": lambda rows: sizes(cs.split(rows, [1, 1], idCol="key")),
    "split by time": lambda rows: sizes(cs.split(rows, [1, 1], timeCol="key")),
    "split by entity": lambda rows: sizes(cs.split(rows, [1, 1], entityCol="key")),
    "summarize": lambda rows: round(cs.summarize_costs(decided(rows), PER_ROW, weightCol="w").total_cost, 6),
}


@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_bad_rows_that_a_join_removed_do_no_harm(spark, payments_table, tmp_path, work):
    good = payments_table.select("*", F.col("id").alias("key"), F.lit(1.0).alias("w"))
    bad = spark.range(-5, 0)
    good.unionByName(bad, allowMissingColumns=True).write.parquet(str(tmp_path / "all"))
    good.select("id").write.parquet(str(tmp_path / "kept"))
    joined = spark.read.parquet(str(tmp_path / "all")).join(spark.read.parquet(str(tmp_path / "kept")), "id")
    assert work(joined) == work(good)
