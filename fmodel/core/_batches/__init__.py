"""Reading batches: whatever holds the items becomes something that a model can index and check."""

from fmodel.core._batches._frames import (
    Cells as Cells,
    Encoded as Encoded,
    as_frame as as_frame,
    check_distinct as check_distinct,
    encoded as encoded,
    frame_series as frame_series,
    is_dict as is_dict,
    is_frame as is_frame,
    is_series as is_series,
    is_sparse as is_sparse,
    wall_clock as wall_clock,
)
from fmodel.core._batches._items import (
    Items as Items,
    Prepared as Prepared,
    apply_each as apply_each,
    as_items as as_items,
    as_rows as as_rows,
    each as each,
    gaps as gaps,
    grouping as grouping,
    is_gap as is_gap,
    is_row as is_row,
    item_at as item_at,
    object_column as object_column,
    reading_of as reading_of,
    take as take,
    widened as widened,
)
from fmodel.core._batches._numbers import (
    SKIP_GAPS as SKIP_GAPS,
    RealRow as RealRow,
    as_weights as as_weights,
    counts as counts,
    real_rows as real_rows,
    reals as reals,
    reals_with_gaps as reals_with_gaps,
    require_each as require_each,
    without_gaps as without_gaps,
)
from fmodel.core._batches._rows import (
    Position as Position,
    Row as Row,
    Rows as Rows,
    cells as cells,
    is_table as is_table,
    positions as positions,
    renamed as renamed,
    rows as rows,
    sources_of as sources_of,
)
