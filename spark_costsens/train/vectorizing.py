"""A Spark ML classifier's input, for methods that choose or relabel rows before they are encoded."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from spark_costsens.core.encoding import Encoder, TrainingEncoder
from spark_costsens.engine.scorers import VECTOR, with_vector
from spark_costsens.engine.training_table import TrainingTable
from spark_costsens.engine.vectors import to_vector


@dataclass(frozen=True)
class Vectorizer:
    table: TrainingTable
    _encoder: TrainingEncoder | None

    @classmethod
    def fit(cls, table: TrainingTable, max_rows: int | None) -> "Vectorizer":
        return cls(table, None if table.features.is_vector else table.sample(max_rows).fit_encoder(impute=True))

    @property
    def for_scoring(self) -> Encoder | None:
        return None if self._encoder is None else self._encoder.for_scoring

    def __call__(self, rows: DataFrame) -> DataFrame:
        """Any of the table's rows, with `VECTOR` in place of their features."""
        features = self.table.features
        if self._encoder is None:
            return with_vector(rows, features, None).drop(*features.slots)
        return rows.withColumn(VECTOR, to_vector(self.table.encoded(self._encoder))).drop(*features.slots)
