"""Learners that fit in one process: the default booster, and any scikit-learn classifier."""

import os
from typing import Any, NamedTuple

import numpy as np

from spark_costsens.core.arrays import Array
from spark_costsens.core.predictors import BoosterPredictor, ConstantPredictor, Predictor, SklearnPredictor
from spark_costsens.core.sample import stratified_folds

# A fit takes about four times its matrix, so this keeps those that run side by side near half a gigabyte.
_SIDE_BY_SIDE_BYTES = 120_000_000


class Rows(NamedTuple):
    """A matrix of features, class indices, and weights unless all rows count the same."""

    features: Array
    labels: Array
    weights: Array | None = None

    def take(self, rows: Array) -> "Rows":
        return Rows(self.features[rows], self.labels[rows], None if self.weights is None else self.weights[rows])

    @property
    def fits_at_once(self) -> int:
        """How many fits on these rows this process has the cores and the memory for."""
        return max(min(os.cpu_count() or 1, _SIDE_BY_SIDE_BYTES // self.features.nbytes), 1)


class LocalLearner:
    name: str
    takes_weights = True
    takes_missing = False
    gives_probabilities = True

    def fit(self, rows: Rows, num_classes: int, seed: int, watch: Rows | None = None, threads: int = 0) -> Predictor:
        """Fit on rows in a random order, which may lack classes.

        A learner that stops early watches `watch`, or a fifth of the rows. With `threads=0` it takes all it may.
        """
        if rows.weights is not None:
            require_weights(self)
            rows = rows.take(rows.weights > 0) if not rows.weights.all() else rows
        if len(np.unique(rows.labels)) < 2:
            seen = np.bincount(rows.labels, minlength=num_classes) if len(rows.labels) else np.ones(num_classes)
            return ConstantPredictor(seen / seen.sum())
        return self._fit(rows, num_classes, seed, watch, threads)

    def _fit(self, rows: Rows, num_classes: int, seed: int, watch: Rows | None, threads: int) -> Predictor:
        raise NotImplementedError


def require_weights(learner: Any) -> None:
    if not learner.takes_weights:
        raise ValueError(
            f"The classifier {learner.name} takes no row weights, so they would be lost. Use one that does, or leave "
            "out weightCol. To bring costs in without weights, use RescaledClassifier(sampling='under') or MetaCost."
        )


class DefaultBooster(LocalLearner):
    """Shallow, regularised XGBoost trees, stopped when the loss on watched rows no longer falls."""

    name = "the default booster"
    takes_missing = True

    def _fit(self, rows: Rows, num_classes: int, seed: int, watch: Rows | None, threads: int) -> Predictor:
        import xgboost

        if watch is None:
            watched = stratified_folds(rows.labels, 5) == 4
            rows, watch = (rows.take(~watched), rows.take(watched)) if watched.any() else (rows, rows)
        # Weights of mean 1 keep the regularisation the same whatever their unit.
        weights = None if rows.weights is None else rows.weights / rows.weights.mean()
        training = xgboost.QuantileDMatrix(rows.features, rows.labels, weight=weights, nthread=threads)
        watched_rows = xgboost.DMatrix(watch.features, watch.labels, weight=watch.weights, nthread=threads)
        objective = {"objective": "multi:softprob", "num_class": num_classes}
        settings = booster_settings(len(rows.labels)) | {"seed": seed % 2**31, "nthread": threads}
        booster = xgboost.train(
            settings | ({"objective": "binary:logistic"} if num_classes == 2 else objective),
            training,
            num_boost_round=600,
            evals=[(watched_rows, "watch")],
            callbacks=[xgboost.callback.EarlyStopping(rounds=max(10, round(1 / settings["eta"])), save_best=True)],
            verbose_eval=False,
        )
        return BoosterPredictor.of(booster)


def booster_settings(rows: int) -> dict[str, Any]:
    """More rows bear deeper trees and longer steps, which keeps the model small and quick to score."""
    step = float(np.clip(0.05 * np.sqrt(rows / 10_000), 0.05, 0.2))
    depth = 4 if rows < 50_000 else 5
    return {"max_depth": depth, "eta": step, "subsample": 0.8, "colsample_bytree": 0.8, "tree_method": "hist"}


def last_step(estimator: Any) -> tuple[str, Any]:
    """The classifier at the end of any scikit-learn Pipelines, after the prefix of its settings."""
    path, last = "", estimator
    while hasattr(last, "steps"):
        path, last = f"{path}{last.steps[-1][0]}__", last.steps[-1][1]
    return path, last


class SklearnLearner(LocalLearner):
    def __init__(self, estimator: Any) -> None:
        from sklearn.utils.validation import has_fit_parameter

        path, last = last_step(estimator)
        self.estimator, self.name = estimator, type(last).__name__
        self.takes_weights = has_fit_parameter(last, "sample_weight")
        self.takes_missing = type(estimator).__module__.startswith(("xgboost", "lightgbm", "sklearn.ensemble._hist"))
        self.gives_probabilities = hasattr(estimator, "predict_proba")
        self._weight_argument = f"{path}sample_weight"

    def _fit(self, rows: Rows, num_classes: int, seed: int, watch: Rows | None, threads: int) -> Predictor:
        from sklearn.base import clone

        estimator = clone(self.estimator)
        settings = estimator.get_params()

        def named(suffix: str) -> list[str]:
            return [name for name in settings if name.split("__")[-1] == suffix]

        estimator.set_params(**{name: seed % 2**31 for name in named("random_state") if settings[name] is None})
        # Executors give a task its cores; a learner that took the machine's would starve the others.
        is_booster = hasattr(estimator, "n_estimators") and self.takes_missing
        parallel = [name for name in named("n_jobs") if is_booster or settings[name] not in (None, 1)]
        if threads:
            estimator.set_params(**dict.fromkeys(parallel, threads))
        seen, labels = np.unique(rows.labels, return_inverse=True)
        weights = {} if rows.weights is None else {self._weight_argument: rows.weights}
        estimator.fit(rows.features.astype(float), labels, **weights)
        estimator.set_params(**dict.fromkeys(parallel, 1))
        return SklearnPredictor(estimator, tuple(seen.tolist()), num_classes)
