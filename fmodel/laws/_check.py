"""Running the laws under Hypothesis."""

from contextlib import suppress
from inspect import signature

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings, strategies as st

from fmodel.core import ModelType, S, Theta, X, require_capability
from fmodel.core._support import non_negative, offers, whole_number
from fmodel.laws._compare import BrokenError, Subject, VacuousError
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
    drawn: dict[str, st.SearchStrategy[object]] = {
        **dict.fromkeys(["xs", "ys", "zs"], st.lists(xs, max_size=12)),
        "theta": thetas,
        "weighted": st.lists(st.tuples(xs, st.integers(0, 4)), max_size=8),
    }
    most, broken = whole_number("max_examples", max_examples), []
    for law in LAWS:
        _, *names = signature(law.check).parameters
        try:
            if offers(model, law.needs):
                _check(law, subject, {name: drawn[name] for name in names}, most, seed)
        except BrokenError as error:
            broken.append(error)
    if broken:
        raise AssertionError("\n\n".join(map(str, broken))) from broken[0].__cause__


def _check(
    law: Law, subject: Subject, drawn: dict[str, st.SearchStrategy[object]], most: int, start: int
) -> None:
    """Raise the law's smallest failure, if it has one."""

    @seed(start)
    @settings(
        max_examples=min(most, 8) if law.slow else most,
        database=None,
        deadline=None,
        phases=[Phase.generate] if law.slow else [Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @given(st.tuples(*drawn.values()))
    def holds(values: tuple[object, ...]) -> None:
        try:
            with suppress(VacuousError):
                law.check(subject, *values)
        except Exception as error:
            cause = None if isinstance(error, BrokenError) else error
            complaint = f"the model raised {type(error).__name__}: {error}" if cause else error
            lines = "".join(f"    {name} = {x!r}\n" for name, x in zip(drawn, values, strict=True))
            message = f'The law "{law.name}" fails.\nSmallest example:\n{lines}{complaint}'
            raise BrokenError(message) from cause

    holds()
