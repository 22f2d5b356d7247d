import runpy
from pathlib import Path


def test_every_cost_sensitive_method_earns_more_than_the_cost_blind_forest(spark):
    example = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "lead_routing.py"))
    margins = example["margin_per_lead"](spark, leads=2000, trees=5)
    assert list(margins) == ["cost-blind forest", "SimpleCost", "ComplexCost", "MetaCost", "Bayes rule"]
    blind = margins.pop("cost-blind forest")
    assert min(margins.values()) > blind + 1 > 1
