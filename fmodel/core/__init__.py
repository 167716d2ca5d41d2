"""The types, errors and criteria that the rest of the library is written against.

Read ``_types``, ``_capabilities`` and ``_criteria`` first. Only the names in ``__all__`` are
public; the others are here for the library's own packages.
"""

from fmodel.core._batches import Row, Rows, rows
from fmodel.core._capabilities import (
    Bayesian,
    Calibratable,
    Codable,
    Estimable,
    Family,
    Gappy,
    Mergeable,
    Sampleable,
    Scalable,
)
from fmodel.core._criteria import (
    Bic,
    Criterion,
    Evidence,
    Mml,
    Penalty,
)
from fmodel.core._display import progress_bar
from fmodel.core._errors import (
    CapabilityError,
    CompileWarning,
    DataError,
    DataWarning,
    FmodelError,
    ItemError,
    LimitError,
    ParameterError,
    WorkerError,
    show as show,
    warn as warn,
)
from fmodel.core._lagged import lagged
from fmodel.core._lifts import Lifted as Lifted, with_merge, with_mle
from fmodel.core._outcome import (
    Effect,
    Progress,
    fallible as fallible,
    reporter as reporter,
    run,
    wrong_kind as wrong_kind,
)
from fmodel.core._requirements import (
    bayesian as bayesian,
    calibrate as calibrate,
    message_length as message_length,
    present as present,
    require_capability as require_capability,
    require_codable as require_codable,
    sample as sample,
    scalable as scalable,
)
from fmodel.core._types import (
    AddSs,
    Batch,
    Bools as Bools,
    Estimator,
    Floats,
    Ints as Ints,
    Model,
    ModelType,
    Real,
    RemoveSs,
    S as S,
    Summary,
    Theta as Theta,
    X as X,
    X_co as X_co,
    X_contra as X_contra,
)

__all__ = [
    "AddSs",
    "Batch",
    "Bayesian",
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
    "Evidence",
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
    "Scalable",
    "Summary",
    "WorkerError",
    "lagged",
    "progress_bar",
    "rows",
    "run",
    "with_merge",
    "with_mle",
]
