"""Each way to the threshold of a large table, with the limits scaled down to a small one."""

import numpy as np
import pytest
from pyspark.sql import functions as F

from spark_costsens import CostMatrix, ThresholdTuner
from spark_costsens.decide import shortlist
from spark_costsens.engine.batches import cached
from spark_costsens.engine.layout import Layout
from spark_costsens.engine.plans import Plan
from tests.tables import PER_ROW

ROWS, MOST_ROWS = 18_000, 9000
CELLS = {"fp": 5, "fn": "amount", "tp": 5, "tn": 0}


def generated(spark, **changes):
    """Three partitions with 2% positives and tied scores. `changes` replace columns at the end."""

    def uniform(salt):
        return f"(pmod(xxhash64(id, {salt}), 1000000) / 1e6)"

    rows = spark.range(ROWS, numPartitions=3).selectExpr("id", f"round(pow({uniform(1)}, 50), 3) AS score")
    others = {"label": f"int({uniform(2)} < score)", "amount": "double(id % 100)", "weight": "id % 3"}
    for columns in filter(None, (others, changes)):
        rows = rows.withColumns({name: F.expr(sql) for name, sql in columns.items()})
    return rows


def brute_force(rows, cells, weight):
    money = (f"double({cell}) * {weight or 1} AS {name}" for name, cell in cells.items())
    table = rows.where(f"{weight or 1} > 0").selectExpr("score", "label", *money).toPandas()
    flagged, passed = (np.where(table["label"], table[a], table[b]) for a, b in (("tp", "fp"), ("fn", "tn")))
    scores = np.r_[np.inf, np.unique(table["score"])[::-1], -np.inf]
    costs = [np.where(table["score"] >= score, flagged, passed).sum() for score in scores[:-1]]
    best = int(np.argmin(costs))
    return scores[best] / 2 + scores[best + 1] / 2, costs[best]


@pytest.fixture
def steps(monkeypatch):
    """What a fit did: the rows of each collection, and "bins" for each search in Spark."""
    done, collect, search = [], shortlist.collect_arrow, shortlist.search
    for name, value in {"_MOST_ROWS": MOST_ROWS, "_FEW_ROWS": 100, "_FEWEST_PILOT_ROWS": 100}.items():
        monkeypatch.setattr(shortlist, name, value)
    monkeypatch.setattr(shortlist, "_ROWS_A_PART", 500)
    monkeypatch.setattr(shortlist, "collect_arrow", lambda df: (read := collect(df), done.append(len(read)))[0])
    monkeypatch.setattr(shortlist, "search", lambda *arguments: (done.append("bins"), search(*arguments))[1])
    return done


def assert_exact(rows, cells=CELLS, weight=None):
    model = ThresholdTuner(costs=CostMatrix.binary(**cells), weightCol=weight).fit(rows)
    assert (model.threshold, model.total_cost) == brute_force(rows, cells, weight)


@pytest.mark.short
@pytest.mark.parametrize(
    ("cells", "weight"),
    [
        (CELLS, None),
        ({"fp": 1, "fn": 9, "tp": 0, "tn": 0}, "weight"),
        # Some negatives with low scores cost when passed, and others gain when flagged.
        (CELLS | {"fp": "IF(id % 97 = 0, -2, 5)", "tn": "IF(id % 89 = 0, 3, 0)"}, "weight"),
    ],
)
def test_rare_positives_take_a_pilot_and_one_short_collection(spark, steps, cells, weight):
    assert_exact(generated(spark), cells, weight)
    assert len(steps) == 2 and steps[1] < ROWS / 4


def test_a_shortlist_too_long_for_the_driver_is_binned_in_spark(spark, steps, monkeypatch):
    monkeypatch.setattr(shortlist, "_MOST_ROWS", 600)
    assert_exact(generated(spark))
    assert steps[1:] == ["bins"]


def test_a_partition_that_outgrows_the_pilot_s_share_is_cut_off_and_not_believed(spark, steps):
    assert_exact(generated(spark, score="IF(id >= 12000 AND label = 0, 0.05 + id % 50 / 1e3, score)"))
    assert MOST_ROWS / 3 < steps[1] <= MOST_ROWS and steps[2:] == ["bins"]


def test_a_cut_that_later_rows_prove_wrong_gives_way_to_the_whole_table(spark, steps):
    missed = "id >= 6000 AND id % 200 = 0"
    assert_exact(generated(spark, label=f"IF({missed}, 1, label)", amount=f"IF({missed}, 5000, amount)"))
    assert steps[1] < ROWS / 4 and steps[2:] == ["bins"]


@pytest.mark.parametrize("changes", [{"score": "-score"}, {"score": "0.5D"}, {"score": "id DIV 20"}])
def test_reversed_constant_and_sorted_scores_are_exact(spark, steps, changes):
    assert_exact(generated(spark, **changes))
    assert max(step for step in steps if step != "bins") <= MOST_ROWS


@pytest.mark.parametrize(
    ("name", "bad", "message"),
    [
        ("score", "NULL", "'score' holds null"),
        ("score", "double('-inf')", "'score' holds -Infinity"),
        ("amount", "double('NaN')", "'amount', is NaN"),
        ("label", "7", "holds the label 7"),
    ],
)
def test_a_bad_value_in_a_row_that_would_be_left_out_is_named(spark, steps, name, bad, message):
    harmless = {"score": "0D", "amount": "1D", "label": "0"} | {name: bad}
    rows = generated(spark, **{column: f"IF(id = {ROWS - 1}, {sql}, {column})" for column, sql in harmless.items()})
    with pytest.raises(ValueError, match=message):
        ThresholdTuner(costs=PER_ROW).fit(rows)
    assert len(steps) == 1


def test_limits_and_shuffled_tables_go_straight_to_bins(spark, steps):
    ThresholdTuner(costs=PER_ROW, maxFlagRate=0.5).fit(generated(spark))
    assert_exact(generated(spark).repartition(2))
    assert steps == ["bins", "bins"]


@pytest.mark.short
def test_the_layout_bounds_each_partition_s_rows(spark):
    sizes = np.array([100_000, 0, 1, 1024, 1025, 16_385, 73_727])
    size = f"array({', '.join(map(str, sizes))})[int(id / 100000)]"
    rows = spark.range(700_000, numPartitions=7).where(f"id % 100000 < {size}")
    layout = Layout.of(rows)
    assert (layout.at_least <= sizes).all() and (sizes <= layout.at_most).all()
    assert (layout.at_most <= np.maximum(sizes * 1.125, sizes + 1024)).all()


@pytest.mark.parametrize("partitions", [1, 2, 8])
def test_a_cap_holds_for_other_partitions_than_were_counted(spark, partitions):
    layout = Layout.of(spark.range(8000, numPartitions=2))
    few, many = (spark.range(rows, numPartitions=partitions).toDF("row") for rows in (400, 8000))
    near = layout.capped(many, 1000).toPandas()["is_near_cap"]
    assert len(near) <= 1000 + partitions and near.any()
    near = layout.capped(few, 1000).toPandas()["is_near_cap"]
    assert near.any() if partitions > 2 else len(near) == 400 and not near.any()


def test_a_large_partition_beside_small_ones_gets_its_share_of_the_cap(spark, steps):
    rows = generated(spark)
    assert_exact(rows.coalesce(1).union(rows.where("id % 1000 = 0")).union(rows.where("id % 1000 = 1")))
    assert len(steps) == 2 and "bins" not in steps


def test_plans_that_make_a_count_or_a_pilot_dear_are_known(spark):
    rows = spark.range(9).withColumn("Exchange", F.col("id"))
    by_python = rows.withColumn("id", F.udf(lambda value: value, "long")("id"))
    with cached(rows.repartition(2)) as kept:
        is_cached = kept.storageLevel.useMemory
        assert Plan.of(kept).counts_cheaply == is_cached
        assert not Plan.of(kept.union(rows.repartition(3))).counts_cheaply
    dear = rows.join(spark.range(5), "id"), rows.limit(3), rows.mapInArrow(lambda batches: batches, rows.schema)
    assert not any(Plan.of(table).counts_cheaply for table in dear)
    assert Plan.of(rows).counts_cheaply and Plan.of(rows).stops_cleanly
    assert Plan.of(by_python).counts_cheaply and not Plan.of(by_python).stops_cleanly
