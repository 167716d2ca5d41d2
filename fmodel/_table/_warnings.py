"""Signs that a table was not read from its file as its owner meant.

Nothing is guessed or changed, since rules must hold for the table as it is, in SQL too. A learner
passes these signs on as warnings.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from fmodel._table._columns import Column
from fmodel.core import folded, misread_header, show
from fmodel.functional import groupby

ENOUGH = 20  # cells, to call a column an identifier
_FEW = 12  # up to so many numerals may well be the codes of categories
_NUMBER = re.compile(r"[-+−(]?\s*[$€£¥]?\s*[-−]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s*[%$€£¥)-]?")
_FAILED = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)")  # a formula in a spreadsheet
_DAY, _MONTH = r"\d{1,4}(st|nd|rd|th)?", r"[^\W\d]{3,9}\.?"
_DATE = re.compile(
    rf"(\d{{1,4}}([-/.])\d\d?\2\d{{1,4}}|{_DAY}[-. ]+{_MONTH}[-, ]+\d{{2,4}}"
    rf"|{_MONTH} {_DAY},? \d{{4}})([T ,].*)?"
)


def warnings_about(columns: Sequence[Column]) -> tuple[str, ...]:
    """What looks misread in these columns, each with its cure."""
    return (*_of_shape(columns), *(text for column in columns for text in _of_cells(column)))


def never_repeats(column: Column, least: int = ENOUGH) -> bool:
    """Whether at least so many cells are filled, and no two of them alike, as in an identifier."""
    filled = len(column.missing) - int(column.missing.sum())
    if filled < least or (not column.ordered and filled > len(column.levels)):
        return False
    return bool((np.diff(np.sort(column.values[~column.missing])) != 0).all())


def _of_shape(columns: Sequence[Column]) -> Iterator[str]:
    yield from misread_header([column.name for column in columns])
    if len(columns) > 2:
        blank = np.logical_and.reduce([column.missing for column in columns])
        if count := int(blank.sum()):
            yield f"wholly empty rows ({count:,}) are counted; drop them if they are blank lines"


def _of_cells(column: Column) -> Iterator[str]:
    if column.kind != "category":
        return
    name = show(column.name)
    texts = [x for x in column.levels if isinstance(x, str)]
    if 0 < len(texts) < len(column.levels):
        yield (
            f"column {name} mixes numbers with text such as {show(texts[0])}, so each value is "
            "taken as a category; make the text empty or numeric to use the numbers"
        )
    elif misread := _misread(texts):
        yield f"column {name} is text, so each value is taken as a category, but {misread}"
    spellings = groupby(folded, texts[:10_000]).values()
    if twins := next((group for group in spellings if len(group) > 1), None):
        yield (
            f"column {name} holds both {show(twins[0])} and {show(twins[1])}, which are taken as "
            "different values; spell them alike if they are one"
        )


def _misread(texts: Sequence[str]) -> str | None:
    sample = texts[:: max(1, len(texts) // 1000)]
    for pattern, what, cure in (
        (_DATE, "dates", "parse them, or write them all as YYYY-MM-DD"),
        (_NUMBER, "numbers", "convert them, minding the decimal mark"),
    ):
        like = [x for x in sample if pattern.fullmatch(x.strip())]
        if len(like) > _FEW and len(like) >= 0.75 * len(sample):
            odd = next((x for x in texts if not pattern.fullmatch(x.strip())), None)
            but = "" if odd is None else f" (though not {show(odd)})"
            return (
                f"they look like {what}, such as {show(like[0])}{but}; to use their order, {cure}"
            )
    failed = next(filter(_FAILED.fullmatch, texts), None)
    return failed and f"{show(failed)} is a spreadsheet's error; make it a missing value"
