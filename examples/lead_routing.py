"""Route sales leads to the high-value team, to the low-value team, or nowhere, for the most margin per lead.

One random forest is used five ways on generated leads. Run it with `python examples/lead_routing.py [leads]`.
"""

import os
import sys

import numpy as np
import pandas as pd
from pyspark.sql import SparkSession
from sklearn.ensemble import RandomForestClassifier

from spark_costsens import CostMatrix, CostSensitiveClassifier, MetaCost, RescaledClassifier, summarize_costs

CLASSES = ["high", "low", "none"]
FEATURES = ["employees", "visits", "asked_for_demo", "channel"]
# What each action earns, given what the lead turns out to be worth. Working a lead costs 10.
MARGINS = CostMatrix.from_benefits(
    {
        "high-value team": {"high": 70, "low": -10, "none": -10},
        "low-value team": {"high": 50, "low": 50, "none": -10},
        "drop": {"high": 0, "low": 0, "none": 0},
    },
    defaultAction="drop",
)
# When every mistake costs the same, the forest just picks the likeliest class.
COST_BLIND = CostMatrix(
    {action: {name: int(name != own) for name in CLASSES} for action, own in zip(MARGINS.actions, CLASSES, strict=True)}
)


def generated_leads(count: int, seed: int) -> pd.DataFrame:
    """Most leads buy nothing. Interest makes a sale likelier, and a large company makes it a high-value one."""
    random = np.random.default_rng(seed)
    size, visits, demo = random.normal(size=count), random.poisson(3, count), random.random(count) < 0.2
    channel = random.choice(["search", "referral", "event", "list"], count)
    interest = 0.35 * visits + 1.3 * demo + 0.9 * (channel == "referral") - 0.9 * (channel == "list")
    appeal = np.column_stack([interest + 1.3 * size - 3.9, interest - 0.3 * size - 2.9, np.zeros(count)])
    worth = np.array(CLASSES)[(appeal + random.gumbel(size=appeal.shape)).argmax(axis=1)]
    columns = {"employees": np.ceil(np.exp(3.5 + 1.2 * size)), "visits": visits, "asked_for_demo": demo}
    return pd.DataFrame({"id": np.arange(count), **columns, "channel": channel, "worth": worth})


def margin_per_lead(spark: SparkSession, leads: int = 30_000, trees: int = 50) -> dict[str, float]:
    """Each method learns from `leads` leads, and is priced on as many new ones."""
    past, new = (spark.createDataFrame(generated_leads(leads, seed)) for seed in (0, 1))
    forest = RandomForestClassifier(n_estimators=trees, min_samples_leaf=30)
    common = {"classifier": forest, "featuresCols": FEATURES, "labelCol": "worth", "idCol": "id"}
    methods = {
        "cost-blind forest": RescaledClassifier(costs=COST_BLIND, **common),
        "SimpleCost": RescaledClassifier(costs=MARGINS, weighting="simple", **common),
        "ComplexCost": RescaledClassifier(costs=MARGINS, weighting="complex", **common),
        "MetaCost": MetaCost(costs=MARGINS, **common),
        "Bayes rule": CostSensitiveClassifier(costs=MARGINS, **common),
    }
    return {
        name: summarize_costs(method.fit(past).transform(new), MARGINS, labelCol="worth").mean_benefit
        for name, method in methods.items()
    }


if __name__ == "__main__":
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    session = SparkSession.builder.appName("lead routing").getOrCreate()
    print(MARGINS, "\n\nMargin per lead")
    for method, margin in margin_per_lead(session, *map(int, sys.argv[1:2])).items():
        print(f"{method:18} {margin:6.2f}")
