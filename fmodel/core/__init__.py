"""The types, errors and criteria that the rest of the library is written against.

Read ``_types``, ``_capabilities`` and ``_criteria`` first. The names that ``fmodel`` exports are
public; the others are here for the library's own packages.
"""

from fmodel.core._batches import Row as Row, Rows as Rows, rows as rows
from fmodel.core._binding import (
    Names as Names,
    bound as bound,
    bound_next as bound_next,
    bound_to as bound_to,
    closest as closest,
    columns_in as columns_in,
    columns_of as columns_of,
    folded as folded,
    in_order as in_order,
    matched as matched,
    misread_header as misread_header,
    names_of as names_of,
    remembering as remembering,
    require_aligned as require_aligned,
    require_columns as require_columns,
    require_same_columns as require_same_columns,
)
from fmodel.core._capabilities import (
    Bayesian as Bayesian,
    Calibratable as Calibratable,
    Codable as Codable,
    Conjugate as Conjugate,
    Estimable as Estimable,
    Family as Family,
    Fitted as Fitted,
    Gappy as Gappy,
    Hierarchical as Hierarchical,
    Iterative as Iterative,
    Mergeable as Mergeable,
    Preparable as Preparable,
    Sampleable as Sampleable,
    Scalable as Scalable,
    Weighable as Weighable,
)
from fmodel.core._composite import (
    Composite as Composite,
    Part as Part,
    Share as Share,
    nested as nested,
)
from fmodel.core._criteria import (
    Bic as Bic,
    Criterion as Criterion,
    Evidence as Evidence,
    Mml as Mml,
    Penalty as Penalty,
)
from fmodel.core._description import (
    Described as Described,
    Description as Description,
    Marginal as Marginal,
    SmallSample as SmallSample,
    describe as describe,
    labels_of as labels_of,
    lprs_of as lprs_of,
    means_of as means_of,
    probabilities_of as probabilities_of,
    small_sample_of as small_sample_of,
    width_of as width_of,
)
from fmodel.core._errors import (
    CapabilityError as CapabilityError,
    CompileWarning as CompileWarning,
    DataError as DataError,
    DataWarning as DataWarning,
    FmodelError as FmodelError,
    ItemError as ItemError,
    LimitError as LimitError,
    ParameterError as ParameterError,
    WorkerError as WorkerError,
    show as show,
    warn as warn,
)
from fmodel.core._lagged import lagged as lagged
from fmodel.core._lifts import Lifted as Lifted, with_merge as with_merge, with_mle as with_mle
from fmodel.core._outcome import (
    Effect as Effect,
    Progress as Progress,
    fallible as fallible,
    progress_bar as progress_bar,
    reporter as reporter,
    run as run,
    wrong_kind as wrong_kind,
)
from fmodel.core._requirements import (
    bayesian as bayesian,
    calibrate as calibrate,
    composite as composite,
    is_iterative as is_iterative,
    message_length as message_length,
    posterior_estimate as posterior_estimate,
    prepared as prepared,
    present as present,
    require_capability as require_capability,
    require_codable as require_codable,
    sample as sample,
    scalable as scalable,
    stands_for as stands_for,
    starting_from as starting_from,
)
from fmodel.core._times import (
    Dates as Dates,
    Measure as Measure,
    Span as Span,
    Time as Time,
    dates_of as dates_of,
    horizon as horizon,
    in_fixed_unit as in_fixed_unit,
    measure as measure,
    timed as timed,
    timeline as timeline,
)
from fmodel.core._types import (
    AddSs as AddSs,
    Batch as Batch,
    Bools as Bools,
    Estimator as Estimator,
    Floats as Floats,
    Ints as Ints,
    Model as Model,
    ModelType as ModelType,
    Real as Real,
    RemoveSs as RemoveSs,
    S as S,
    Summary as Summary,
    Theta as Theta,
    X as X,
    X_co as X_co,
    X_contra as X_contra,
)
