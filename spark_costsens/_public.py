"""Every public name. Importing them also registers every kind of saved state."""

import spark_costsens.plots as plots
from spark_costsens.core.cost_matrix import CostMatrix
from spark_costsens.decide.bayes import BayesDecider
from spark_costsens.decide.calibrator import Calibrator, CalibratorModel
from spark_costsens.decide.capacity import CapacityDecider
from spark_costsens.decide.tuner import ThresholdTuner, ThresholdTunerModel
from spark_costsens.engine.local_model import LocalModel
from spark_costsens.engine.training_summary import TrainingSummary
from spark_costsens.evaluate.comparison import ModelComparison, compare_models
from spark_costsens.evaluate.drift import check_drift
from spark_costsens.evaluate.drift_findings import DriftFindings
from spark_costsens.evaluate.evaluator import CostEvaluator
from spark_costsens.evaluate.grouped import summarize_costs_by
from spark_costsens.evaluate.sensitivity import cost_sensitivity, implied_costs
from spark_costsens.evaluate.summary import CostSummary, summarize_costs
from spark_costsens.evaluate.sweeps import sweep_thresholds
from spark_costsens.prepare.resampler import CostRatioResampler
from spark_costsens.prepare.splitting import split
from spark_costsens.prepare.weighter import CostWeighter, CostWeighterModel
from spark_costsens.report.page import write_report
from spark_costsens.train.adacost import AdaCost, AdaCostModel
from spark_costsens.train.boosting import CostSensitiveBoosting, CostSensitiveBoostingModel
from spark_costsens.train.forest import CostSensitiveForest, CostSensitiveForestModel
from spark_costsens.train.linear import CostSensitiveLogisticRegression, CostSensitiveLogisticRegressionModel
from spark_costsens.train.metacost import MetaCost, MetaCostModel
from spark_costsens.train.rescaled import RescaledClassifier, RescaledClassifierModel
from spark_costsens.train.tree import CostSensitiveTree, CostSensitiveTreeModel
from spark_costsens.workflow.classifier import CostSensitiveClassifier, CostSensitiveClassifierModel
from spark_costsens.workflow.strategies import compare_strategies
from spark_costsens.workflow.tracking import log_to_mlflow

__all__ = [
    "AdaCost",
    "AdaCostModel",
    "BayesDecider",
    "Calibrator",
    "CalibratorModel",
    "CapacityDecider",
    "CostEvaluator",
    "CostMatrix",
    "CostRatioResampler",
    "CostSensitiveBoosting",
    "CostSensitiveBoostingModel",
    "CostSensitiveClassifier",
    "CostSensitiveClassifierModel",
    "CostSensitiveForest",
    "CostSensitiveForestModel",
    "CostSensitiveLogisticRegression",
    "CostSensitiveLogisticRegressionModel",
    "CostSensitiveTree",
    "CostSensitiveTreeModel",
    "CostSummary",
    "CostWeighter",
    "CostWeighterModel",
    "DriftFindings",
    "LocalModel",
    "MetaCost",
    "MetaCostModel",
    "ModelComparison",
    "RescaledClassifier",
    "RescaledClassifierModel",
    "ThresholdTuner",
    "ThresholdTunerModel",
    "TrainingSummary",
    "check_drift",
    "compare_models",
    "compare_strategies",
    "cost_sensitivity",
    "implied_costs",
    "log_to_mlflow",
    "plots",
    "split",
    "summarize_costs",
    "summarize_costs_by",
    "sweep_thresholds",
    "write_report",
]
