"""Wording that error messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

_MOST_LISTED = 12


def listing(values: Iterable[object]) -> str:
    shown = [repr(value) for value in values]
    more = f" and {len(shown) - _MOST_LISTED} more" if len(shown) > _MOST_LISTED else ""
    return ", ".join(shown[:_MOST_LISTED]) + more


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, with a leading space. It is empty if no name is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""


def column_hint(name: str, columns: Sequence[str]) -> str:
    """What follows the news that a column is missing: the nearest name, or else all of them."""
    return did_you_mean(name, columns) or f" Its columns are {listing(columns)}."
