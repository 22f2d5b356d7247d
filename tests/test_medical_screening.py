import runpy
from pathlib import Path


def test_the_more_a_stakeholder_fears_a_miss_the_lower_its_threshold(spark, capsys):
    example = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "medical_screening.py"))
    costs, views = example["main"](spark)
    patient, clinic, payer = views["threshold"]
    assert costs.threshold() < 0.5
    assert patient <= clinic <= payer and patient <= views["minimax_threshold"][0] <= payer and patient < payer
    assert "a missed cancer is as bad as" in capsys.readouterr().out
