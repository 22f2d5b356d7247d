"""One round of the jobs, for each setting in which Spark runs."""

import pytest

from tests.app import deployment


@pytest.mark.short
def test_train_score_and_evaluate(spark, tmp_path):
    site, payments = deployment.Deployment(tmp_path, None), deployment.payments()
    site.feed(payments)
    site.run("train", "--date", deployment.LAST_TRAINING_DAY)
    site.run("score", "--date", "2026-01-14")
    decided = site.stored()[["tx_id", "decision"]].merge(payments)
    assert len(decided) == len(deployment.on_day(payments, "2026-01-14"))
    metrics = site.metrics("evaluate", "--date", "2026-01-14")
    assert metrics["total_cost"] == pytest.approx(deployment.realised_cost(decided))
    assert (site.reports / "report.html").exists()
