"""What a table's plan says of the price of a pass. It may choose the quicker way, and never a result or a limit."""

import re
from dataclasses import dataclass
from typing import Any, cast

from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Plan:
    steps: list[str]

    @classmethod
    def of(cls, df: DataFrame) -> "Plan":
        # `explain` only prints.
        inner, on_connect = cast(Any, df), hasattr(type(df), "_explain_string")
        text = inner._explain_string() if on_connect else inner._jdf.queryExecution().executedPlan().toString()
        # What made a cached table does not run again. Where the plan forks, other branches follow it in the text.
        above_cache = text.partition("InMemoryRelation")[0]
        return cls(re.findall(r"^[\W\d]*((?:Scan )?\w+)", text if ":-" in above_cache else above_cache, re.MULTILINE))

    @property
    def counts_cheaply(self) -> bool:
        """Not if a count repeats a join, another shuffle or a Python function of whole rows."""
        return not self._has("Exchange|Limit|TakeOrdered|MapIn")

    @property
    def stops_cleanly(self) -> bool:
        """Not if a limit abandons a Python worker, which prints a traceback and is slow to start again."""
        return not self._has("Python|ExistingRDD")

    def _has(self, pattern: str) -> bool:
        return any(re.search(pattern, step) for step in self.steps)
