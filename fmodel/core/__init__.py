"""The types, errors and criteria that the rest of the library is written against."""

from fmodel.core._capabilities import (
    Calibratable,
    Codable,
    Estimable,
    Family,
    Gappy,
    Mergeable,
    Sampleable,
)
from fmodel.core._criteria import Bic, Criterion, Mml, Penalty
from fmodel.core._errors import (
    CapabilityError,
    CompileWarning,
    DataError,
    FmodelError,
    ItemError,
    LimitError,
    ParameterError,
    WorkerError,
)
from fmodel.core._lifts import with_merge, with_mle
from fmodel.core._outcome import Effect, Progress, run
from fmodel.core._progress import progress_bar
from fmodel.core._rows import Row, Rows, rows
from fmodel.core._table_notes import DataWarning
from fmodel.core._types import (
    AddSs,
    Batch,
    Estimator,
    Floats,
    Model,
    ModelType,
    Real,
    RemoveSs,
    Summary,
)

__all__ = [
    "AddSs",
    "Batch",
    "Bic",
    "Calibratable",
    "CapabilityError",
    "Codable",
    "CompileWarning",
    "Criterion",
    "DataError",
    "DataWarning",
    "Effect",
    "Estimable",
    "Estimator",
    "Family",
    "Floats",
    "FmodelError",
    "Gappy",
    "ItemError",
    "LimitError",
    "Mergeable",
    "Mml",
    "Model",
    "ModelType",
    "ParameterError",
    "Penalty",
    "Progress",
    "Real",
    "RemoveSs",
    "Row",
    "Rows",
    "Sampleable",
    "Summary",
    "WorkerError",
    "progress_bar",
    "rows",
    "run",
    "with_merge",
    "with_mle",
]
