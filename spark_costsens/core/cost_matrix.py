"""What each action costs for each true class."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from spark_costsens.core.arrays import Array
from spark_costsens.core.classes import (
    ClassValue,
    are_yes_and_no,
    as_class,
    as_truth,
    check_classes,
    class_identity,
    class_names,
    identity_among,
)
from spark_costsens.core.cost_cells import (
    Cell,
    Cells,
    as_cell,
    positive_class,
    read_mapping,
    regrets,
    right_actions,
    rough_values,
    square_as_mapping,
)
from spark_costsens.core.display import ShownAsTables
from spark_costsens.core.messages import listing

Counts = Sequence[float] | Mapping[Any, float] | Array


class TwoByTwo(NamedTuple):
    """Where the roles of a two-class, two-action problem sit in a matrix, which may be written in any order."""

    negative: int
    positive: int
    passing: int
    flagging: int


class CostMatrix(ShownAsTables):
    """The cost of each action (rows) for each true class (columns): a number or a Spark SQL expression.

    >>> costs = CostMatrix({"approve": {0: 0, 1: "amount"}, "review": {0: 3, 1: 3}, "decline": {0: 20, 1: 0}})
    >>> costs.actions, costs.classes, costs.default_action
    (('approve', 'review', 'decline'), (0, 1), 'approve')
    >>> CostMatrix.binary(fp=10, fn=90).threshold()
    0.1

    `defaultAction` is what happens if nobody acts; it is the first action unless named. `positive` is the one of two
    classes that `score` is about: by default the yes, the larger number, or the one that the default action fails.
    """

    def __init__(
        self, matrix: Mapping[Any, Mapping[Any, Cell]], *, defaultAction: str | None = None, positive: ClassValue = None
    ) -> None:
        self._fill(*_parts_of(matrix, defaultAction, positive, are_benefits=False))

    def _fill(
        self,
        actions: tuple[str, ...],
        classes: tuple[ClassValue, ...],
        cells: Cells,
        default_action: str | None,
        right: tuple[int, ...] | None,
        positive: int,
        benefits: Cells | None = None,
    ) -> None:
        self._actions, self._classes, self._cells, self._benefits = actions, classes, cells, benefits
        # For each class, the index of the action that is its right answer; None where actions are not classes.
        self._right_actions = right
        # With two classes, the index of the one that `score` is about.
        self._positive = positive
        self._default = 0 if default_action is None else self._action_index(default_action, "defaultAction")
        self._check_reasonable()

    @classmethod
    def _of(cls, *parts: Any) -> "CostMatrix":
        costs = cls.__new__(cls)
        costs._fill(*parts)
        return costs

    @classmethod
    def binary(
        cls,
        fp: Cell,
        fn: Cell,
        tp: Cell = 0,
        tn: Cell = 0,
        positive: ClassValue = None,
        negative: ClassValue = None,
        actions: Sequence[str] = ("pass", "flag"),
        *,
        defaultAction: str | None = None,
    ) -> "CostMatrix":
        """Two classes and two actions. Labels 0/1, false/true and no/yes need no `positive`.

        If only one of `positive` and `negative` is named, the other is its partner in such a pair, or else the table's
        one other label.
        """
        if isinstance(actions, str) or len(actions) != 2 or str(actions[0]) == str(actions[1]):
            raise ValueError(f"actions must be two distinct names, to pass and to flag, but got {actions!r}.")
        classes = _two_classes(as_class(negative), as_class(positive))
        cells = ((as_cell(tn, "tn"), as_cell(fn, "fn")), (as_cell(fp, "fp"), as_cell(tp, "tp")))
        return cls._of(tuple(map(str, actions)), classes, cells, defaultAction, (0, 1), 1)

    @classmethod
    def from_array(
        cls,
        array: Any,
        rows: Literal["predicted", "true"],
        classes: Sequence[Any] | None = None,
        *,
        defaultAction: str | None = None,
        positive: ClassValue = None,
    ) -> "CostMatrix":
        """From a square array; the actions are named after the classes, which default to 0, 1, ...

        `rows` has no default: both layouts are common, and a transposed matrix gives wrong answers without a sign.
        """
        return cls(square_as_mapping(array, rows, classes), defaultAction=defaultAction, positive=positive)

    @classmethod
    def from_benefits(
        cls,
        benefits: Any,
        rows: Literal["predicted", "true"] | None = None,
        classes: Sequence[Any] | None = None,
        *,
        defaultAction: str | None = None,
        positive: ClassValue = None,
    ) -> "CostMatrix":
        """From profits or margins: a square array, or {action: {class: benefit}}.

        An action costs what it forgoes against the best action for the same class. Summaries then give `mean_benefit`.
        """
        if not isinstance(benefits, Mapping):
            benefits = square_as_mapping(benefits, rows, classes)
        elif rows not in (None, "predicted") or classes is not None:
            raise ValueError("A mapping of benefits is always {action: {class: benefit}}: leave out rows and classes.")
        return cls._of(*_parts_of(benefits, defaultAction, positive, are_benefits=True))

    @classmethod
    def balanced(cls, counts: Counts) -> "CostMatrix":
        """The costs that balancing two classes assumes: FP 1, and FN the number of negatives per positive.

        `counts` is (negatives, positives), or a mapping from class to rows.
        """
        sizes = list(counts.values() if isinstance(counts, Mapping) else counts)
        if len(sizes) != 2 or not all(0 < size < np.inf for size in sizes):
            raise ValueError(f"counts must be the rows of two classes, both above 0, but got {counts!r}.")
        names = [as_class(name) for name in counts] if isinstance(counts, Mapping) else [0, 1]
        if as_truth(names[0]) if are_yes_and_no(names) else sizes[0] < sizes[1]:
            names, sizes = names[::-1], sizes[::-1]
        return cls.binary(fp=1, fn=sizes[0] / sizes[1], negative=names[0], positive=names[1])

    @property
    def actions(self) -> tuple[str, ...]:
        return self._actions

    @property
    def classes(self) -> tuple[ClassValue, ...]:
        return self._classes

    @property
    def default_action(self) -> str:
        return self._actions[self._default]

    def to_array(self) -> Array:
        """The costs with actions as rows. They must be constant."""
        if self._expressions:
            raise ValueError(
                f"These costs differ by row ({listing(self._expressions)}), so they have no single array or "
                "threshold. BayesDecider and CostSensitiveClassifier decide each row by its own costs."
            )
        return np.array(self._cells, dtype=float)

    def threshold(self) -> float:
        """The probability of the positive class from which flagging is cheapest (Elkan 2001)."""
        roles = self._two_by_two("threshold()", "BayesDecider")
        values = self.to_array()
        extra = values[roles.flagging] - values[roles.passing]
        return float(extra[roles.negative] / (extra[roles.negative] - extra[roles.positive]))

    def class_weights(self, counts: Counts, weighting: Literal["simple", "complex"] = "simple") -> Array:
        """A weight per class, in the order of `classes`, whose mean over the rows is 1.

        `"simple"` is SimpleCost. `"complex"` is ComplexCost, and raises where no consistent weights exist.
        """
        from spark_costsens.core.rescaling import class_weights

        return class_weights(self, counts, weighting)

    def class_mix(self, counts: Counts, weighting: Literal["simple", "complex"] = "simple") -> Array:
        """The share of each class in a sample that stands in for `class_weights`."""
        from spark_costsens.core.rescaling import class_mix

        return class_mix(self, counts, weighting)

    @property
    def _expressions(self) -> tuple[str, ...]:
        """The distinct per-row costs, in reading order."""
        return tuple(dict.fromkeys(cell for row in self._cells for cell in row if isinstance(cell, str)))

    @property
    def _class_names(self) -> list[str]:
        return class_names(self._classes)

    @property
    def _score_weights(self) -> Array:
        """Two classes: how far each action speaks for the positive class, from 0 to 1."""
        values = rough_values(self._cells) if self._benefits is None else -rough_values(self._benefits)
        leaning = values[:, 1 - self._positive] - values[:, self._positive]
        right = self._right_actions
        least, most = (right[1 - self._positive], right[self._positive]) if right else np.argsort(leaning)[[0, -1]]
        weights = np.full(len(self._actions), 0.5)
        weights[[least, most]] = 0, 1
        return weights

    def _per_row(self, expression_values: Array) -> Array:
        """(rows, actions, classes) costs, from a column of values for each of `_expressions`."""
        shape = (len(expression_values), len(self._actions), len(self._classes))
        if not self._expressions:
            return np.broadcast_to(self.to_array(), shape)
        values, position = np.empty(shape), {text: index for index, text in enumerate(self._expressions)}
        for action, row in enumerate(self._cells):
            for label, cell in enumerate(row):
                values[:, action, label] = expression_values[:, position[cell]] if isinstance(cell, str) else cell
        return values

    def _two_by_two(self, step: str, alternative: str) -> TwoByTwo:
        if len(self._classes) != 2 or self._right_actions is None:
            raise ValueError(
                f"{step} needs two classes and two actions, but the costs have {len(self._classes)} classes and "
                f"{len(self._actions)} actions. Use {alternative}."
            )
        negative, positive = 1 - self._positive, self._positive
        return TwoByTwo(negative, positive, self._right_actions[negative], self._right_actions[positive])

    def _has_classes_of(self, other: "CostMatrix") -> bool:
        def meaning(costs: CostMatrix) -> list[object]:
            identity = identity_among(costs.classes)
            return [identity(value) for value in costs.classes]

        return meaning(self) == meaning(other) and self._positive == other._positive

    def _action_index(self, action: object, argument: str) -> int:
        if str(action) not in self._actions:
            raise ValueError(f"{argument} must be one of the actions {listing(self._actions)}, but got {action!r}.")
        return self._actions.index(str(action))

    def _cell_name(self, action: int, label: int) -> str:
        name = f"{self._actions[action]!r} for class {self._class_names[label]}"
        if len(self._classes) != 2 or self._right_actions is None:
            return name
        flags = action == self._right_actions[self._positive]
        return f"{('tn', 'fn', 'fp', 'tp')[2 * flags + (label == self._positive)]} ({name})"

    def _check_reasonable(self) -> None:
        faults = []
        for label, right in enumerate(self._right_actions or ()):
            for action, row in enumerate(self._cells):
                mistake, answer = row[label], self._cells[right][label]
                if action != right and isinstance(mistake, float) and isinstance(answer, float) and mistake <= answer:
                    faults.append(
                        f"{self._cell_name(action, label)} is {mistake:g}, "
                        f"which is not above {self._cell_name(right, label)} at {answer:g}"
                    )
        if faults:
            raise ValueError(
                f"These costs are not reasonable: {'; '.join(faults[:5])}. Each mistake must cost more than the right "
                "answer for the same true class. Check for swapped cells, or use from_benefits for profits."
            )

    def _parts(self) -> tuple[Any, ...]:
        """The arguments of `_of`. Saved models hold them in this order."""
        named = (self._actions, self._classes, self._cells, self.default_action)
        return (*named, self._right_actions, self._positive, self._benefits)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CostMatrix) and self._parts() == other._parts()

    def __hash__(self) -> int:
        return hash(self._parts())

    def _tables(self) -> dict[str, pd.DataFrame]:
        def table(cells: Cells) -> pd.DataFrame:
            text = [[cell if isinstance(cell, str) else f"{cell:,.10g}" for cell in row] for row in cells]
            return pd.DataFrame(text, index=list(self._actions), columns=[f"true {c}" for c in self._class_names])

        costs = {f"Cost of each action (default: {self.default_action})": table(self._cells)}
        return costs if self._benefits is None else {"Benefit of each action": table(self._benefits), **costs}


def _parts_of(matrix: Any, default_action: str | None, positive: ClassValue, are_benefits: bool) -> tuple[Any, ...]:
    actions, classes, cells = read_mapping(matrix)
    values = -rough_values(cells) if are_benefits else rough_values(cells)
    default = actions.index(str(default_action)) if str(default_action) in actions else 0
    identities = [class_identity(value) for value in classes]
    if positive is None:
        place = positive_class(classes, values, default)
    elif len(classes) == 2 and class_identity(as_class(positive)) in identities:
        place = identities.index(class_identity(as_class(positive)))
    else:
        raise ValueError(f"positive must be one of two classes, but got {positive!r} for {listing(classes)}.")
    roles = (default_action, right_actions(actions, classes, cells, values, default, place), place)
    return (actions, classes, regrets(cells), *roles, cells) if are_benefits else (actions, classes, cells, *roles)


def _two_classes(negative: ClassValue, positive: ClassValue) -> tuple[ClassValue, ClassValue]:
    if negative is None and positive is None:
        return 0, 1
    if negative is None and as_truth(positive) is not None:
        negative = int(not as_truth(positive))
    if positive is None and as_truth(negative) is not None:
        positive = int(not as_truth(negative))
    check_classes((negative, positive))
    return negative, positive
