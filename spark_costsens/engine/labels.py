"""From the user's labels to class indices, and from their decisions to action indices."""

import warnings
from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_costsens.core.classes import (
    SPELLINGS,
    ClassValue,
    are_shuffled_indices,
    are_yes_and_no,
    as_number,
    as_truth,
    class_names,
    identity_among,
)
from spark_costsens.core.cost_matrix import CostMatrix
from spark_costsens.core.messages import listing
from spark_costsens.engine.columns import (
    ACTIONS,
    ANSWERS,
    BY_LABEL,
    RESAMPLED,
    RESAMPLER_ADVICE,
    STANDS_FOR,
    column,
    find_field,
    has_column,
    has_mark,
    has_value,
    is_from_stock_model,
    kind_of,
    mark_of,
    quoted,
)
from spark_costsens.engine.errors import fail

_KINDS = ("number", "string", "boolean")


def label_field(df: DataFrame, name: str) -> T.StructField:
    """The label's column, refused if its rows no longer have the real class mix."""
    field = find_field(df, name, "labelCol", _KINDS)
    if has_mark(field, RESAMPLED):
        raise ValueError(
            f"labelCol: the rows of {name!r} were resampled, so their class mix, and any cost or probability from "
            f"them, is not the real one. Use the rows from before the resampler. {RESAMPLER_ADVICE}"
        )
    return field


def class_index(df: DataFrame, name: str, classes: Sequence[ClassValue]) -> Column:
    """Each row's place in `classes`. A null or unknown label fails the job.

    Where one of two classes is unnamed, a small job checks now that the table has just one other label.
    """
    field = label_field(df, name)
    label, yes_and_no = column(field.name), are_yes_and_no(classes)
    matches = {index: _matches(field, value, yes_and_no) for index, value in enumerate(classes) if value is not None}
    if None in classes:
        others = has_value(field) & ~F.coalesce(next(iter(matches.values())), F.lit(False))
        _check_one_other_label(df.where(others).select(label), name, classes)
        matches[classes.index(None)] = others
    advice = "Fix or filter such rows, or name the classes in the costs (CostMatrix.binary takes positive, negative)."
    unknown = f", which is not one of the classes {listing(class_names(classes))}. {advice}"
    return first_match(matches).otherwise(fail(f"labelCol: column {name!r} holds the label ", label, unknown))


def first_match(conditions: dict[int, Column]) -> Column:
    """One flat `when` chain that gives the key of the first true condition."""
    (index, condition), *others = conditions.items()
    chain = F.when(condition, index)
    for index, condition in others:
        chain = chain.when(condition, index)
    return chain


def _matches(field: T.StructField, value: ClassValue, yes_and_no: bool) -> Column:
    label, kind = column(field.name), kind_of(field.dataType)
    truth = bool(as_truth(value))
    number = as_number(truth if yes_and_no else value)
    if kind == "string":
        if yes_and_no:
            return F.lower(F.trim(label)).isin(*SPELLINGS[truth])
        if number is None:
            return label == str(value)
        return (label == str(value)) | (F.expr(f"try_cast({quoted(field.name)} AS double)") == float(number))
    if number is None:
        raise ValueError(
            f"labelCol: column {field.name!r} has type {field.dataType.simpleString()}, so it can never hold the class "
            f"{value!r}. Name the classes in the costs as the table has them."
        )
    if number == int(number):
        return (label.cast("int") if kind == "boolean" else label) == int(number)
    return label.cast("float") == F.lit(float(number)).cast("float")


def _check_one_other_label(labels: DataFrame, name: str, classes: Sequence[ClassValue]) -> None:
    others = sorted(row[0] for row in labels.distinct().limit(5).collect())
    if len(others) > 1:
        named = next(value for value in classes if value is not None)
        raise ValueError(
            f"labelCol: beside {named!r}, column {name!r} should hold one other label, but it has {listing(others)}. "
            "Check the spelling, map the labels to two classes, or give costs for each class."
        )


def stock_order_differs(df: DataFrame, field: T.StructField, costs: CostMatrix) -> bool:
    """Whether a stock model's column numbers the classes otherwise than the costs: by label, or by a StringIndexer."""
    if not is_from_stock_model(field):
        return False
    identity = identity_among(costs.classes)
    wanted = [identity(value) for value in costs.classes if value is not None]
    # Features are indexed too, and may well hold the same few numbers, or yes and no.
    is_distinctive = any(isinstance(value, str) for value in wanted)
    for other in df.schema.fields:
        indexed = [
            identity(value) for value in other.metadata.get("ml_attr", {}).get("vals", ()) if value != "__unknown"
        ]
        is_label = is_distinctive or "label" in other.name.lower()
        if is_label and len(indexed) == len(costs.classes) and set(wanted) <= set(indexed):
            return any(c is not None and identity(c) != found for c, found in zip(costs.classes, indexed, strict=True))
    return are_shuffled_indices(costs.classes)


def refuse_stock_order(df: DataFrame, field: T.StructField, costs: CostMatrix, argument: str) -> None:
    if stock_order_differs(df, field, costs):
        raise ValueError(
            f"{argument}: column {field.name!r} comes from a step that orders classes by their label or by a "
            f"StringIndexer, but the costs have them as {listing(costs._class_names)}. Write the costs' classes in "
            "that step's order, or let CostSensitiveClassifier wrap the classifier."
        )


def class_mark(costs: CostMatrix, place: int) -> str:
    """The value of `STANDS_FOR`: empty for an unnamed class, and for more than two."""
    value = costs.classes[place]
    return "" if value is None or len(costs.classes) > 2 else str(identity_among(costs.classes)(value))


def _stands_for_other_than(field: T.StructField, costs: CostMatrix, place: int) -> bool:
    return has_mark(field, STANDS_FOR) and mark_of(field, STANDS_FOR) == class_mark(costs, 1 - place)


def refuse_upside_down(field: T.StructField, costs: CostMatrix, argument: str) -> None:
    """Refuse a score, or a vector of two, that was made for the classes the other way round."""
    place = costs._positive if kind_of(field.dataType) == "number" else 1
    if _stands_for_other_than(field, costs, place):
        raise ValueError(
            f"{argument}: column {field.name!r} was made for the class {costs.classes[1 - place]!r}, but would be read "
            f"here as one for {costs._class_names[place]!r}. Pass costs with the classes as its model has them."
        )
    if costs.classes[1 - place] is None and mark_of(field, STANDS_FOR) not in (None, "", class_mark(costs, place)):
        warnings.warn(
            f"{argument}: column {field.name!r} was made for the class {mark_of(field, STANDS_FOR)!r}, but is read "
            f"here as one for {costs.classes[place]!r}. If these are opposites, the result is upside down. Give the "
            "costs both positive and negative.",
            stacklevel=2,
        )
    if kind_of(field.dataType) == "number" and has_mark(field, BY_LABEL) and as_truth(costs.classes[place]) is False:
        raise ValueError(
            f"{argument}: column {field.name!r} is the probability of the label 1, but the costs' positive class is "
            f"{costs.classes[place]!r}. Pass the costs to the Calibrator too."
        )


def answers(costs: CostMatrix) -> list[int]:
    """The value of `ANSWERS`."""
    right = list(costs._right_actions or ())
    return right[::-1] if len(right) == 2 and costs._positive == 0 else right


def action_index(df: DataFrame, name: str, costs: CostMatrix, argument: str = "predictionCol") -> Column:
    """Each row's place in `costs.actions`, from action names or, where actions are classes, from their indices."""
    indices_agree = costs._right_actions == tuple(range(len(costs.classes)))
    if name == "prediction" and not indices_agree and has_column(df, "decision"):
        # Beside a stock model's prediction, `decision` is the table's own.
        is_stock = has_column(df, name) and is_from_stock_model(find_field(df, name, argument))
        name = name if is_stock else "decision"
    field = find_field(df, name, argument, _KINDS)
    _refuse_swapped_actions(field, costs, argument)
    value = column(field.name)
    if kind_of(field.dataType) == "string":
        matches = {index: value == action for index, action in enumerate(costs.actions)}
        allowed = f"one of the actions {listing(costs.actions)}"
    elif not indices_agree or stock_order_differs(df, field, costs):
        raise ValueError(
            f"{argument}: column {name!r} holds numbers, which a stock classifier means as classes, and these costs' "
            f"actions ({listing(costs.actions)}) are not numbered the same way. Pass a column of action names, such "
            "as the `decision` that BayesDecider adds."
        )
    else:
        numbers = _numbers_of_actions(field, costs, argument)
        matches = {index: value.cast("double") == float(number) for index, number in enumerate(numbers)}
        allowed = f"an action's index, 0 to {len(costs.actions) - 1}"
    return first_match(matches).otherwise(fail(f"{argument}: column {name!r} holds ", value, f", not {allowed}."))


def _refuse_swapped_actions(field: T.StructField, costs: CostMatrix, argument: str) -> None:
    """Under the other positive class, the same names can mean the opposite: "flag" is then right for the other."""
    if not _stands_for_other_than(field, costs, costs._positive):
        return
    theirs = [mark_of(field, ACTIONS)[action] for action in mark_of(field, ANSWERS) or ()]
    if len(set(theirs)) == 2 and theirs == [costs.actions[action] for action in answers(costs)]:
        raise ValueError(
            f"{argument}: in column {field.name!r} the action {theirs[1]!r} answers the class "
            f"{costs.classes[1 - costs._positive]!r}, but in these costs it answers "
            f"{costs._class_names[costs._positive]!r}. Pass costs with the classes as its model has them."
        )


def _numbers_of_actions(field: T.StructField, costs: CostMatrix, argument: str) -> list[int]:
    """Our own prediction says what it counts, since other costs may order or name the actions otherwise."""
    counted, theirs = mark_of(field, ACTIONS) or (), mark_of(field, ANSWERS)
    if set(counted) == set(costs.actions):
        return [counted.index(action) for action in costs.actions]
    if theirs is None:
        return list(range(len(costs.actions)))
    if len(theirs) != len(costs.actions):
        raise ValueError(
            f"{argument}: column {field.name!r} counts the actions {listing(counted)}, but the costs have "
            f"{listing(costs.actions)}. Give the costs those actions."
        )
    theirs = theirs[::-1] if _stands_for_other_than(field, costs, costs._positive) else theirs
    return [number for _, number in sorted(zip(answers(costs), theirs, strict=True))]
