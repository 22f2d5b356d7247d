"""Cost-sensitive learning for Apache Spark. Only the names exported here are public."""

from importlib import import_module
from typing import Any

from spark_costsens._version import __version__ as __version__

_HOMES = {
    "core.cost_matrix": ["CostMatrix"],
    "prepare.splitting": ["split"],
    "prepare.resampler": ["CostRatioResampler"],
    "prepare.weighter": ["CostWeighter", "CostWeighterModel"],
    "decide.bayes": ["BayesDecider"],
    "decide.calibrator": ["Calibrator", "CalibratorModel"],
    "decide.tuner": ["ThresholdTuner", "ThresholdTunerModel"],
    "decide.capacity": ["CapacityDecider"],
    "evaluate.summary": ["summarize_costs"],
    "evaluate.grouped": ["summarize_costs_by"],
    "evaluate.comparison": ["compare_models"],
    "evaluate.evaluator": ["CostEvaluator"],
    "evaluate.sweeps": ["sweep_thresholds"],
    "evaluate.sensitivity": ["cost_sensitivity", "implied_costs"],
    "evaluate.drift": ["check_drift"],
    "train.rescaled": ["RescaledClassifier", "RescaledClassifierModel"],
    "train.metacost": ["MetaCost", "MetaCostModel"],
    "train.linear": ["CostSensitiveLogisticRegression", "CostSensitiveLogisticRegressionModel"],
    "train.boosting": ["CostSensitiveBoosting", "CostSensitiveBoostingModel"],
    "train.tree": ["CostSensitiveTree", "CostSensitiveTreeModel"],
    "train.forest": ["CostSensitiveForest", "CostSensitiveForestModel"],
    "train.adacost": ["AdaCost", "AdaCostModel"],
    "report.page": ["write_report"],
    "workflow.classifier": ["CostSensitiveClassifier", "CostSensitiveClassifierModel"],
    "workflow.strategies": ["compare_strategies"],
    "workflow.tracking": ["log_to_mlflow"],
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("spark_costsens.plots")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"spark_costsens.{module}"), name)
    raise AttributeError(f"module 'spark_costsens' has no attribute {name!r}")
