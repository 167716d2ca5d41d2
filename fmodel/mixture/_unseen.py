"""Categories that a model does not know, which say nothing of a row's class or component."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress

from fmodel.core import (
    Batch,
    ItemError,
    Names,
    Part,
    Rows,
    composite,
    describe,
    in_order,
    present,
    show,
    width_of,
)
from fmodel.core._batches import Cells, Items, as_rows, each, is_gap, object_column


def without_unseen(
    family: Part, data: Batch[object], columns: Names, report: Callable[[str], None]
) -> Items[object]:
    """The rows, in which each such cell is missing if the family allows that."""
    items = in_order(data, columns)
    if not (width := width_of(family)) or not (skippable := list(_categories(family, 0))):
        return items
    table = as_rows(items, width)
    names, cells = columns or table.names, list(table.columns)
    for j, part in skippable:
        cells[j] = _known_only(part, cells[j], names[j], report)
    same = all(a is b for a, b in zip(cells, table.columns, strict=True))
    return items if same else Rows(tuple(names), tuple(cells))


def _categories(model: Part, first: int) -> Iterator[tuple[int, Part]]:
    """Each column of categories in which a cell may be missing, with its model."""
    whole, labels = composite(model), describe(model).labels
    if labels and labels != (0, 1) and not present(model, [None])[0]:
        yield first, model
    elif whole is not None and whole.spans:
        for part, span in zip(whole.parts, whole.spans, strict=True):
            yield from _categories(part, first + (span.start or 0))


def _known_only(model: Part, cells: Cells, name: str, report: Callable[[str], None]) -> Cells:
    """The column with None for each unknown category. A known one, as text, stays an error."""
    with suppress(ItemError):
        model.ss(cells)
        return cells
    known = {text for label in describe(model).labels for text in (label, str(label))}
    listed = list(each(cells))
    new = [isinstance(x, Hashable) and not (is_gap(x) or {x, str(x)} & known) for x in listed]
    if any(new):
        report(
            f"column {show(name)} holds a category that the classifier does not know, such as "
            f"{show(listed[new.index(True)])}, in {sum(new):,} of {len(new):,} rows; they are "
            "judged by their other cells"
        )
    return object_column([None if flag else x for x, flag in zip(listed, new, strict=True)])
