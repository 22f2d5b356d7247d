"""The part of a fitted model that turns features into outputs: a share for each class or action."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_costsens.core.arrays import Array, shares_from_margins
from spark_costsens.core.encoding import Encoder, Numbers
from spark_costsens.core.predictors import Predictor, squash
from spark_costsens.core.storage import stored
from spark_costsens.engine.batches import map_to_arrays
from spark_costsens.engine.columns import temporary
from spark_costsens.engine.features import Features
from spark_costsens.engine.vectors import to_array, to_vector

OUTPUTS = temporary("outputs")
# The columns that every wrapped Spark ML model is set to read and write.
SPARK_COLUMNS = {
    f"{role}Col": temporary(role) for role in ("features", "label", "prediction", "rawPrediction", "probability")
}
VECTOR = SPARK_COLUMNS["featuresCol"]

Finish = Callable[[Array], Array]


class Scorer:
    """A subclass is a `@stored` dataclass."""

    def score(self, df: DataFrame, features: Features, finish: Finish | None) -> DataFrame:
        """Add `OUTPUTS`, an array of doubles, to rows that have the features' slots. `finish` maps them in NumPy."""
        raise NotImplementedError


def dense_inputs(df: DataFrame, features: Features, encoder: Encoder) -> list[Column]:
    first = encoder.columns[0]
    return features.dense(df, first.width if isinstance(first, Numbers) else None)


def finished(outputs: Column, finish: Finish | None) -> Column:
    return outputs if finish is None else map_to_arrays([outputs], lambda batch: finish(as_matrix(batch[0])), "double")


def as_matrix(lists: pa.Array) -> Array:
    return lists.flatten().to_numpy(zero_copy_only=False).reshape(len(lists), -1)


@stored("local_scorer")
@dataclass(frozen=True)
class LocalScorer(Scorer):
    """Encodes, predicts and finishes in one Arrow batch."""

    encoder: Encoder
    predictor: Predictor

    def score(self, df: DataFrame, features: Features, finish: Finish | None) -> DataFrame:
        encoder, predictor = self.encoder, self.predictor

        def outputs(batch: list[pa.Array]) -> Array:
            shares = predictor.predict(encoder.encode(batch))
            return shares if finish is None else finish(shares)

        return df.withColumn(OUTPUTS, map_to_arrays(dense_inputs(df, features, encoder), outputs, "double"))


@stored("column_scorer")
@dataclass(frozen=True)
class ColumnScorer(Scorer):
    """The score of a model that the user already has: one output, which a calibration must follow."""

    def score(self, df: DataFrame, features: Features, finish: Finish | None) -> DataFrame:
        return df.withColumn(OUTPUTS, finished(F.array(features.slots[0]), finish))


@stored("spark_predictor")
@dataclass(frozen=True)
class SparkPredictor:
    """A Spark ML model that saw only the classes in `seen`, numbered from 0. It is None if there was just one.

    `reads` says which of its columns holds the answer: "probability", "rawPrediction" (margins), "prediction" (a
    class), or "rate" (a regressor's prediction of a 0/1 label).
    """

    model: Any
    reads: str
    seen: tuple[int, ...]
    num_classes: int

    def with_shares(self, df: DataFrame, name: str) -> DataFrame:
        """Add an array with a share for each class to rows that have `VECTOR`."""
        scored = df if self.model is None else self.model.transform(df)
        shares = scored.withColumn(name, self._seen_shares())
        if len(self.seen) < self.num_classes:
            slots = {label: F.col(name)[place] for place, label in enumerate(self.seen)}
            shares = shares.withColumn(name, F.array(*(slots.get(c, F.lit(0.0)) for c in range(self.num_classes))))
        return shares.drop(*(SPARK_COLUMNS[f"{role}Col"] for role in ("prediction", "rawPrediction", "probability")))

    def _seen_shares(self) -> Column:
        if self.model is None:
            return F.array(F.lit(1.0))
        prediction = F.col(SPARK_COLUMNS["predictionCol"])
        if self.reads == "rate":
            return F.array(1 - prediction, prediction)
        if self.reads == "prediction":
            return F.array(*((prediction == place).cast("double") for place in range(len(self.seen))))
        values = to_array(F.col(temporary(self.reads)), VectorUDT())
        return values if self.reads == "probability" else finished(values, _from_margins)


def _from_margins(margins: Array) -> Array:
    return shares_from_margins(squash(np.asarray(margins, dtype=float)))


def with_vector(df: DataFrame, features: Features, encoder: Encoder | None) -> DataFrame:
    """Add `VECTOR` for scoring. Without an encoder the user's vector passes as it is, sparse or not."""
    if encoder is None:
        slot = F.col(features.slots[0])
        return df.withColumn(VECTOR, slot if features.has_spark_vector(df) else to_vector(slot))
    return df.withColumn(VECTOR, to_vector(map_to_arrays(dense_inputs(df, features, encoder), encoder.encode, "float")))


@stored("spark_scorer")
@dataclass(frozen=True)
class SparkScorer(Scorer):
    encoder: Encoder | None
    predictor: SparkPredictor

    def score(self, df: DataFrame, features: Features, finish: Finish | None) -> DataFrame:
        scored = self.predictor.with_shares(with_vector(df, features, self.encoder), OUTPUTS)
        return scored.withColumn(OUTPUTS, finished(F.col(OUTPUTS), finish)).drop(VECTOR)
