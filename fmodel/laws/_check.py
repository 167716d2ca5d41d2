"""Running the laws under Hypothesis."""

from inspect import signature

from hypothesis import (
    HealthCheck,
    Phase,
    Verbosity,
    given,
    seed as seeded,
    settings,
    strategies as st,
)

from fmodel.core import ModelType, S, Theta, X, require_capability
from fmodel.core._support import non_negative, whole_number
from fmodel.laws._compare import Subject
from fmodel.laws._laws import LAWS, Law


def check_laws(
    model: ModelType[X, Theta, S],
    xs: st.SearchStrategy[X],
    thetas: st.SearchStrategy[Theta],
    *,
    tolerance: float = 0.0,
    max_examples: int = 50,
    seed: int = 0,
) -> None:
    """Check the laws of the five functions, and of each further capability that the model has.

    Args:
        model: The model type.
        xs: A Hypothesis strategy for one item.
        thetas: A Hypothesis strategy for one theta. If the model has a resolution, their
            variance must be one that its ``mle`` may give.
        tolerance: The relative error allowed, for a model that works in floating point. At 0,
            statistics must be equal, and likelihoods must agree to nine digits.
        max_examples: How many examples to try on each law.
        seed: Which examples.

    Raises:
        AssertionError: It names each law that fails, and its smallest example.

    >>> from fmodel.models import Poisson
    >>> check_laws(Poisson(), st.integers(0, 100), st.floats(0, 100), max_examples=5)
    """
    require_capability(model, ModelType, "check_laws")
    subject = Subject(model, non_negative("tolerance", tolerance))
    batches = st.lists(xs, max_size=12)
    weighted = st.lists(st.tuples(xs, st.integers(0, 4)), max_size=8)
    strategies: dict[str, st.SearchStrategy[object]]
    strategies = {
        "xs": batches,
        "ys": batches,
        "zs": batches,
        "theta": thetas,
        "weighted": weighted,
    }
    options = settings(
        max_examples=whole_number("max_examples", max_examples),
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    broken = [
        error
        for law in LAWS
        if hasattr(model, law.needs) and (error := _try(law, subject, strategies, options, seed))
    ]
    if broken:
        raise AssertionError("\n\n".join(map(str, broken))) from broken[0].__cause__


class _BrokenLawError(AssertionError):
    def __init__(self, law: Law, example: dict[str, object], complaint: str) -> None:
        lines = "".join(f"    {name} = {value!r}\n" for name, value in example.items())
        super().__init__(f'The law "{law.name}" fails.\nSmallest example:\n{lines}{complaint}')


def _try(
    law: Law,
    subject: Subject,
    strategies: dict[str, st.SearchStrategy[object]],
    options: settings,
    seed: int,
) -> _BrokenLawError | None:
    """The law's smallest failure, if it has one."""
    _, *names = signature(law.check).parameters
    if law.slow:
        options = settings(
            options, max_examples=min(options.max_examples, 8), phases=[Phase.generate]
        )

    @seeded(seed)
    @options
    @given(st.tuples(*(strategies[name] for name in names)))
    def holds(values: tuple[object, ...]) -> None:
        example = dict(zip(names, values, strict=True))
        try:
            complaint = next(law.check(subject, **example), None)
        except Exception as error:
            complaint = f"the model raised {type(error).__name__}: {error}"
            raise _BrokenLawError(law, example, complaint) from error
        if complaint is not None:
            raise _BrokenLawError(law, example, complaint)

    try:
        holds()
    except _BrokenLawError as error:
        return error
    return None
