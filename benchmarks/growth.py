"""How each step's time and the driver's memory grow from 2 to 20 million rows, and four awkward tables.

python -m benchmarks.growth [STEP ...]
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import spark_costsens as cs
from benchmarks.harness import COSTS, FEATURES, cluster_session, consume, driver_memory, simulated, timed
from benchmarks.history import HISTORY, simulated_log

CONSTANT = cs.CostMatrix.binary(fp=5, fn=100)
LEARNING = {"costs": COSTS, "featuresCols": FEATURES, "idCol": "id"}


def steps(model: Any) -> dict[str, Callable[[DataFrame], Any]]:
    def decided(rows: DataFrame) -> DataFrame:
        return cs.BayesDecider(costs=COSTS, probabilityCol="p").transform(rows.select("id", "p", "amount", "label"))

    def narrow(rows: DataFrame) -> DataFrame:
        return rows.select("id", "p", "amount", "label")

    capacity = cs.CapacityDecider(costs=COSTS, probabilityCol="p", capacity=1000, action="flag", idCol="id")
    explorer = cs.Explorer(costs=COSTS, hiddenBy=["flag"], rate=0.02, idCol="id")
    return {
        "fit": cs.CostSensitiveClassifier(**LEARNING).fit,
        "score": lambda rows: consume(model.transform(rows)),
        "split": lambda rows: consume(cs.split(narrow(rows), [0.8, 0.2], idCol="id")[1]),
        "calibrate": cs.Calibrator(inputCol="p").fit,
        "decide": lambda rows: consume(decided(rows)),
        "capacity": lambda rows: consume(capacity.transform(narrow(rows))),
        "curve": lambda rows: cs.capacity_curve(rows, COSTS, [0, 500, 1000], probabilityCol="p", idCol="id"),
        "explore": lambda rows: consume(explorer.transform(decided(rows))),
        "summarize": lambda rows: cs.summarize_costs(decided(rows), COSTS),
        "threshold": cs.ThresholdTuner(costs=COSTS, scoreCol="p").fit,
        "sweep": lambda rows: cs.sweep_thresholds(rows, COSTS, scoreCol="p").collect(),
        "weigh": lambda rows: consume(cs.CostWeighter(costs=COSTS).fit(rows).transform(narrow(rows))),
        "resample": lambda rows: consume(cs.CostRatioResampler(costs=CONSTANT, idCol="id").transform(narrow(rows))),
        "drift": lambda rows: cs.check_drift(model, rows),
        "rescaled": cs.RescaledClassifier(**LEARNING).fit,
        "metacost": cs.MetaCost(**LEARNING).fit,
        "boosting": cs.CostSensitiveBoosting(**LEARNING).fit,
        "distributed": cs.CostSensitiveBoosting(**LEARNING, execution="distributed").fit,
        "adacost": cs.AdaCost(**LEARNING).fit,
        "linear": cs.CostSensitiveLogisticRegression(**LEARNING).fit,
        "tree": cs.CostSensitiveTree(**LEARNING).fit,
        "forest": cs.CostSensitiveForest(**LEARNING).fit,
        "history": lambda log: consume(HISTORY.transform(log)),
    }


def awkward_tables(spark: SparkSession) -> dict[str, Callable[[], tuple[DataFrame, list[str]]]]:
    def wide() -> tuple[DataFrame, list[str]]:
        noise = {f"n{index}": F.hash("id", F.lit(index)).cast("float") for index in range(500 - len(FEATURES))}
        return simulated(spark, 120_000, seed=2).withColumns(noise), [*FEATURES, *noise]

    def many_values() -> tuple[DataFrame, list[str]]:
        merchant = F.concat(F.lit("merchant "), F.col("id") % 1_000_000)
        return simulated(spark, 2_000_000, seed=1).withColumn("merchant", merchant), [*FEATURES, "merchant"]

    def very_rare() -> tuple[DataFrame, list[str]]:
        thinned = F.expr("int(label = 1 AND pmod(hash(id), 850) = 0)")
        return simulated(spark, 10_000_000).withColumn("label", thinned), FEATURES

    return {"wide": wide, "many_values": many_values, "very_rare": very_rare}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", help="all by default; the tables: wide, many_values, very_rare, busy")
    parser.add_argument("--rows", type=int, nargs=2, default=[2_000_000, 20_000_000])
    chosen = parser.parse_args()
    spark = cluster_session()
    warm_up, tables = simulated(spark, 120_000, seed=2), awkward_tables(spark)
    work = steps(cs.CostSensitiveClassifier(**LEARNING).fit(warm_up))
    plain = [warm_up, simulated(spark, chosen.rows[0], seed=1), simulated(spark, chosen.rows[1])]
    for name in chosen.steps or [*work, *tables, "busy"]:
        tiny, *sized = [simulated_log(spark, rows) for rows in (200_000, *chosen.rows)] if name == "history" else plain
        with driver_memory() as memory:
            if name in work:
                work[name](tiny.where("id < 20000"))
                first, second = (timed(partial(work[name], rows))[0] for rows in sized)
                result = f"{first:.1f} s, then {second:.1f} s: {second / first:.1f} times"
            elif name == "busy":
                seconds, _ = timed(partial(work["history"], simulated_log(spark, chosen.rows[0], busy=0.5)))
                result = f"history in {seconds:.1f} s, where one merchant has half of {chosen.rows[0]:,} rows"
            else:
                result = fit_and_score(*tables[name]())
        print(f"{name}: {result}; driver {memory['gb']:.2f} GB", flush=True)
    spark.stop()


def fit_and_score(rows: DataFrame, features: list[str]) -> str:
    seconds, model = timed(lambda: cs.CostSensitiveClassifier(**LEARNING | {"featuresCols": features}).fit(rows))
    scored = model.transform(rows.where("id < 1000000"))
    scoring, mean = timed(lambda: scored.agg(F.avg("score")).first()[0])
    classes = model.summary.class_rows
    return (
        f"fit {seconds:.1f} s on {model.summary.rows_used:,} of {model.summary.rows:,} rows, scoring {scoring:.1f} s, "
        f"mean score {mean:.3g} for a rate of {classes['1'] / model.summary.rows:.3g}"
    )


if __name__ == "__main__":
    main()
