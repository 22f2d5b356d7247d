"""What every estimator that learns from features shares: its Params, its fitted state, and how that decides."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np
from pyspark.ml import Estimator, Model
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_costsens.core.arrays import Array, action_risks, last_argmin
from spark_costsens.core.calibration import Calibration
from spark_costsens.core.cost_matrix import CostMatrix
from spark_costsens.core.storage import stored
from spark_costsens.engine import checks
from spark_costsens.engine.adapter import any_classifier
from spark_costsens.engine.batches import as_rows
from spark_costsens.engine.cost_columns import total
from spark_costsens.engine.decisions import decide_by_risk, least_index, threshold_action, with_action
from spark_costsens.engine.errors import readable_errors
from spark_costsens.engine.features import Features
from spark_costsens.engine.local_model import LocalModel
from spark_costsens.engine.params import HasCosts, HasId, HasLabel, HasSeed, HasWeight, Setting, Step, setting
from spark_costsens.engine.reasons import with_reasons
from spark_costsens.engine.scorers import OUTPUTS, Scorer
from spark_costsens.engine.training_summary import TrainingSummary
from spark_costsens.engine.training_table import TrainingTable

S = TypeVar("S")


class StatefulModel(Step, Model, Generic[S]):
    """A model: its estimator's Params, and a `_state` that is `@stored` data and never changes."""

    # The Params that scoring reads. Changing any other would have no effect, so it is refused.
    _adjustable: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def _restore(cls, uid: str, values: dict[str, Any], state: Any) -> Self:
        model = super()._restore(uid, values, None)
        vars(model)["_state"] = state
        return model

    @classmethod
    def _fitted_by(cls, estimator: Step, state: S) -> Self:
        return cls._restore(estimator.uid, {param.name: value for param, value in estimator._paramMap.items()}, state)

    @property
    def _fit_result(self) -> S:
        if vars(self).get("_state") is None:
            raise ValueError(f"A {type(self).__name__} comes from its estimator's fit, or from load.")
        return vars(self)["_state"]

    def _set(self, **arguments: Any) -> Self:
        for name, value in arguments.items() if "_state" in vars(self) else ():
            old, new = self.getOrDefault(name), self.getParam(name).typeConverter(value)
            if name not in self._adjustable and old != new and getattr(old, "uid", 0) != getattr(new, "uid", 1):
                advice = " or use with_costs" if name == "costs" and hasattr(self, "with_costs") else ""
                raise ValueError(f"{name} was fixed when this model was fitted. Fit again{advice}.")
        return super()._set(**arguments)


@stored("fitted")
@dataclass(frozen=True)
class Fitted:
    """A learner's result.

    `outputs` says what the scorer's shares are, after any `calibration`: "probabilities" of the classes, to be decided
    by risk; or, where the costs entered training, preferences among the "classes" or the "actions", of which the
    largest wins. A `threshold` on the score overrules either. `details` holds what a learner shows of itself.
    """

    features: Features
    scorer: Scorer
    outputs: Literal["probabilities", "classes", "actions"]
    summary: TrainingSummary
    calibration: Calibration | None = None
    threshold: float | None = None
    details: dict[str, Any] = field(default_factory=dict)

    def decide(self, df: DataFrame, costs: CostMatrix) -> DataFrame:
        """Add the model's columns to the user's table."""
        scored = self.scorer.score(as_rows(df).withColumns(self.features.columns(df)), self.features, self.calibration)
        outputs = F.col(OUTPUTS)
        if self.outputs == "probabilities":
            return decide_by_risk(scored, costs, outputs, self.threshold)
        score = total([outputs[place] * weight for place, weight in self._score_weights(costs).items()])
        if self.threshold is None:
            action = least_index([-outputs[place] for place in self._output_of_each_action(costs)])
        else:
            action = threshold_action(costs, score, self.threshold)
        return with_action(scored, costs, action, score if len(costs.classes) == 2 else None, holds_costs=True)

    def local_score(self, outputs: Array, costs: CostMatrix) -> Array:
        """The `score` that `decide` gives, from calibrated outputs in NumPy."""
        return np.sum([outputs[:, place] * weight for place, weight in self._score_weights(costs).items()], axis=0)

    def local_action(self, outputs: Array, costs: CostMatrix, cost_matrices: Array) -> Array:
        """The `prediction` that `decide` gives, from calibrated outputs and each row's costs in NumPy."""
        if self.threshold is not None:
            roles = costs._two_by_two("A threshold", "BayesDecider")
            return np.where(self.local_score(outputs, costs) >= self.threshold, roles.flagging, roles.passing)
        if self.outputs == "probabilities":
            return last_argmin(action_risks(cost_matrices, outputs))
        return last_argmin(-outputs[:, self._output_of_each_action(costs)])

    def _output_of_each_action(self, costs: CostMatrix) -> list[int]:
        actions = range(len(costs.actions))
        if self.outputs == "actions":
            return list(actions)
        assert costs._right_actions is not None
        return [costs._right_actions.index(action) for action in actions]

    def _score_weights(self, costs: CostMatrix) -> dict[int, float]:
        if self.outputs != "actions" or len(costs.classes) > 2:
            return {costs._positive: 1.0}
        return {action: float(weight) for action, weight in enumerate(costs._score_weights) if weight}


class LearnerParams(HasSeed, HasId, HasWeight, HasLabel, HasCosts):
    featuresCols: Setting[list[str] | None] = setting("plain columns to learn from", checks.column_names, default=None)
    featuresCol: Setting[str] = setting("or one Vector or array column", checks.column_name, default="features")
    maxRows: Setting[int | None] = setting(
        "the most rows in one process; 300,000 by default, fewer if wide or many-class", checks.whole(200), default=None
    )

    def _features(self, df: DataFrame) -> Features:
        names = self._get(self.featuresCols)
        if names and self._get(self.featuresCol) != "features":
            raise ValueError("Give either featuresCols (plain columns) or featuresCol (one vector), not both.")
        return Features.plain(df, names) if names else Features.vector(df, self._get(self.featuresCol))


class HasClassifier(Step):
    classifier: Setting[Any] = setting("a Spark ML or scikit-learn one; else XGBoost", any_classifier, default=None)


class LearnedModel(LearnerParams, StatefulModel[Fitted]):
    @property
    def summary(self) -> TrainingSummary:
        """The rows that training used, and the rates at which it sampled them."""
        return self._fit_result.summary

    def explain(self, df: DataFrame, top: int = 3) -> DataFrame:
        """As `transform`, with `reasons`: each row's `top` features by the size of their `contribution`, in log odds.

        A positive one speaks for the positive class; with more classes, for the chosen one.
        """
        return with_reasons(self._fit_result, self._costs, df, top)

    def to_local(self) -> LocalModel:
        """A model whose `transform` takes and returns a pandas DataFrame, and needs no JVM."""
        return LocalModel._of(self._fit_result, self._costs)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return self._fit_result.decide(dataset, self._costs)


class Learner(LearnerParams, Estimator):
    """A learner names its `_model`, and implements `_learn`, and `_check` if it refuses some costs or Params."""

    _model: ClassVar[type["LearnedModel"]]

    def _check(self) -> None:
        """Raise for what can be refused without reading the table."""

    def _learn(self, table: TrainingTable) -> Fitted:
        raise NotImplementedError

    def _read(self, df: DataFrame) -> TrainingTable:
        columns = (self._get(self.labelCol), self._get(self.idCol), self._get(self.weightCol))
        return TrainingTable.read(df, self._costs, self._features(df), *columns, self._get(self.seed))

    def _fit(self, dataset: DataFrame) -> Any:
        self._check()
        with readable_errors():
            return self._model._fitted_by(self, self._learn(self._read(dataset)))
