"""What makes the learners fast: floating-point states, their costs, and the choice of path."""

from fmodel._engine._arithmetic import (
    State as State,
    i0e as i0e,
    i1e as i1e,
    larger as larger,
    lgamma as lgamma,
    log as log,
    log_beta as log_beta,
    smaller as smaller,
    where as where,
    xlogy as xlogy,
)
from fmodel._engine._distribution import (
    Law as Law,
    Predictive as Predictive,
    chosen as chosen,
    mixed as mixed,
    of_scipy as of_scipy,
)
from fmodel._engine._float_form import (
    BOUND as BOUND,
    COLUMNS as COLUMNS,
    CONSTANT as CONSTANT,
    CONSTANTS as CONSTANTS,
    COST as COST,
    EVIDENCE as EVIDENCE,
    FIELD as FIELD,
    FIELDS as FIELDS,
    MESSAGE as MESSAGE,
    MOMENTS as MOMENTS,
    SHAPE as SHAPE,
    SUMS as SUMS,
    TALLY as TALLY,
    Block as Block,
    BlockPrior as BlockPrior,
    FloatForm as FloatForm,
    Formulas as Formulas,
    PackedForm as PackedForm,
    Running as Running,
    rows_of as rows_of,
    statistics_of as statistics_of,
    worth_compiling as worth_compiling,
)
from fmodel._engine._formulas import (
    BuiltinFormulas as BuiltinFormulas,
    UsersFormulas as UsersFormulas,
    broadcast_or_loop as broadcast_or_loop,
)
from fmodel._engine._layouts import UNFIT as UNFIT, side_by_side as side_by_side
from fmodel._engine._message_length import (
    Code as Code,
    simplex_code as simplex_code,
    two_part_length as two_part_length,
    wallace_freeman as wallace_freeman,
)
from fmodel._engine._objective import (
    FINEST as FINEST,
    ROUNDING as ROUNDING,
    Objective as Objective,
    are_alike as are_alike,
    first_least as first_least,
    objective_of as objective_of,
    require_criterion as require_criterion,
    tolerance as tolerance,
)
from fmodel._engine._path import (
    Path as Path,
    Stackable as Stackable,
    choose_path as choose_path,
    float_form as float_form,
    joined as joined,
    stack as stack,
    stack_of as stack_of,
)
from fmodel._engine._predictive import (
    law_after as law_after,
    law_at as law_at,
    log_predictive as log_predictive,
    predictive as predictive,
)
from fmodel._engine._priors import (
    MOST_ITEMS as MOST_ITEMS,
    Scorer as Scorer,
    fit_prior as fit_prior,
    log_predictives as log_predictives,
    own_prior as own_prior,
    priors_of as priors_of,
    with_prior as with_prior,
)
from fmodel._engine._quadratic import (
    Bell as Bell,
    Quadratic as Quadratic,
    normal_bell as normal_bell,
    quadratic as quadratic,
)
from fmodel._engine._quadrature import (
    of_counts as of_counts,
    of_reals as of_reals,
    tolerant as tolerant,
)
from fmodel._engine._scores import (
    Fit as Fit,
    confirmed as confirmed,
    dispersion_of as dispersion_of,
    score_form as score_form,
    score_stack as score_stack,
    scores_at as scores_at,
)
from fmodel._engine._stack import Stack as Stack
from fmodel._engine._states import (
    block_costs as block_costs,
    centred as centred,
    costs_of as costs_of,
    growing_costs as growing_costs,
    item_states as item_states,
    merged as merged,
    prior_state as prior_state,
    scaled as scaled,
    scanned as scanned,
    weigher as weigher,
)
from fmodel._engine._uncertainty import (
    Estimate as Estimate,
    interval_columns as interval_columns,
    singular as singular,
    uncertainty as uncertainty,
)
