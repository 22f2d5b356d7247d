"""The default fit and its scoring, beside xgboost.spark on the same table and session.

python -m benchmarks.default_fit [--rows 10000000] [--scored-rows 2000000]
"""

import argparse
import os

from pyspark.ml import Pipeline
from pyspark.ml.feature import VectorAssembler
from xgboost.spark import SparkXGBClassifier

from benchmarks.harness import COSTS, FEATURES, consume, driver_memory, session, simulated, timed
from spark_costsens import BayesDecider, CostSensitiveClassifier, summarize_costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--scored-rows", type=int, default=2_000_000)
    sizes = parser.parse_args()
    spark = session()
    history, recent = simulated(spark, sizes.rows).drop("p"), simulated(spark, sizes.scored_rows, seed=1).drop("p")

    ours = CostSensitiveClassifier(costs=COSTS, featuresCols=FEATURES, idCol="id")
    booster = SparkXGBClassifier(n_estimators=100, max_depth=5, num_workers=os.cpu_count())
    baseline = Pipeline(stages=[VectorAssembler(inputCols=FEATURES, outputCol="features"), booster])
    warm_up = simulated(spark, 120_000, seed=2)
    for estimator in (baseline, ours):
        consume(estimator.fit(warm_up).transform(warm_up))

    with driver_memory() as memory:
        our_fit, our_model = timed(lambda: ours.fit(history), repeats=3)
        our_scoring, _ = timed(lambda: consume(our_model.transform(recent)), repeats=3)
    print(f"default fit: {our_fit:.1f} s, scoring: {our_scoring:.1f} s, driver memory: {memory['gb']:.2f} GB")
    keyless_fit, _ = timed(lambda: ours.copy({ours.idCol: None}).fit(history))
    print(f"default fit without idCol: {keyless_fit:.1f} s")

    their_fit, their_model = timed(lambda: baseline.fit(history))
    their_scoring, _ = timed(lambda: consume(their_model.transform(recent).drop("features")), repeats=3)
    print(f"xgboost.spark fit: {their_fit:.1f} s, scoring: {their_scoring:.1f} s")
    print(f"fit {their_fit / our_fit:.1f} times faster, scoring {their_scoring / our_scoring:.1f} times faster")

    # The baseline gets the same per-row decisions, so that only the models differ.
    their_decisions = BayesDecider(costs=COSTS).transform(their_model.transform(recent))
    for name, decided in {"default fit": our_model.transform(recent), "xgboost.spark": their_decisions}.items():
        print(f"savings of {name}: {summarize_costs(decided, COSTS).savings:.4f}")


if __name__ == "__main__":
    main()
