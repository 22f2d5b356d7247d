"""Screening for breast cancer: what a required sensitivity says about costs, and whose threshold to use.

    python examples/medical_screening.py

The data are the Wisconsin diagnostic set that ships with scikit-learn (Wolberg, Street and Mangasarian 1995). The
costs are made up to show the method. Nothing here is clinical advice.
"""

import pandas as pd
from pyspark.sql import SparkSession
from sklearn.datasets import load_breast_cancer

from spark_costsens import (
    CostMatrix,
    CostSensitiveClassifier,
    cost_sensitivity,
    implied_costs,
    split,
    summarize_costs,
)

REQUIRED_SENSITIVITY = 0.95
# A quick screen sees only a few measurements, so it makes mistakes that have to be traded off.
MEASUREMENTS = ["mean radius", "mean texture", "mean smoothness"]
# In one unit, since the regrets of the three are compared with each other.
STAKEHOLDERS = {
    "patient": CostMatrix.binary(fp=500, fn=50_000),
    "clinic": CostMatrix.binary(fp=2_000, fn=15_000, tp=500),
    "payer": CostMatrix.binary(fp=4_000, fn=8_000, tp=4_000),
}


def main(spark: SparkSession) -> tuple[CostMatrix, pd.DataFrame]:
    data = load_breast_cancer(as_frame=True)
    # scikit-learn's 1 means benign. Here the positive class is the one to catch.
    table = data.data[MEASUREMENTS].assign(id=data.data.index, label=1 - data.target)
    train, validation, test = split(spark.createDataFrame(table), [0.4, 0.35, 0.25], labelCol="label", idCol="id")

    # Probabilities do not depend on the costs, so any will do for the fit.
    even = CostMatrix.binary(fp=1, fn=1)
    model = CostSensitiveClassifier(costs=even, featuresCols=MEASUREMENTS, idCol="id").fit(train)
    scored = model.transform(validation)

    costs = implied_costs(scored, minRecall=REQUIRED_SENSITIVITY)
    print(
        f"A sensitivity of {REQUIRED_SENSITIVITY:.0%} means flagging from a probability of {costs.threshold():.3f},\n"
        f"which says that a missed cancer is as bad as {costs.to_array()[0, 1]:.1f} false alarms.\n"
    )
    print(
        "On new patients, in false alarms:", summarize_costs(model.with_costs(costs).transform(test), costs), sep="\n"
    )

    views = cost_sensitivity(scored, costs, STAKEHOLDERS)
    print("\nEach stakeholder's own threshold, and its regret at the cheapest one for the implied costs:")
    print(views.drop(columns="minimax_threshold").to_string(index=False))
    print(f"\nAt {views['minimax_threshold'][0]:.3f} nobody regrets more than {views['minimax_regret'].max():,.0f}.")
    return costs, views


if __name__ == "__main__":
    main(SparkSession.builder.appName("medical screening").getOrCreate())
