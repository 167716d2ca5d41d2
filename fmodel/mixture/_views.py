"""A data set as EM sees it: through the statistic, through the form, or through bells.

All three give the same answers. ``view_of`` picks the fastest that the family allows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic

from fmodel._engine import FloatForm, float_form, weigher
from fmodel.core import Family, Floats, S, Theta, X
from fmodel.core._batches import Items
from fmodel.mixture._bells import Cloud, bell_step, cloud_of
from fmodel.mixture._em import EStep, Parameters, Step, Update, maximise, plain_step, share_out

_FEW = 500  # items, on which the whole search takes less time than compiling the kernels


@dataclass(frozen=True)
class View(Generic[Theta]):
    lprs: Callable[[Theta], Floats]
    estimate: Callable[[Floats], Theta]
    """The mle under a weight for each item."""
    step: Step[Theta]

    def parameters(self, shares: Floats) -> Parameters[Theta]:
        """The M-step from shares, with one row a component."""
        return Parameters(shares.sum(axis=1) / shares.sum(), tuple(map(self.estimate, shares)))


def plain_view(family: Family[X, Theta, S], items: Items[X]) -> View[Theta]:
    return View(
        lambda theta: family.lprs(theta, items),
        lambda weights: family.mle(family.weighted_ss(items, weights)),
        plain_step(family, lambda at: EStep(family, at).ss(items)),
    )


def form_view(form: FloatForm[Theta, S]) -> View[Theta]:
    state = weigher(form)

    def estimate(weights: Floats) -> Theta:
        return form.mle(state(weights))

    def step(at: Parameters[Theta]) -> Update[Theta]:
        densities, shares = share_out(at, form.lprs)
        better = maximise(at, shares.sum(axis=1), lambda j: estimate(shares[j]))
        return Update(float(densities.sum()), len(densities), better)

    return View(form.lprs, estimate, step)


def _any_view(family: Family[X, Theta, S], items: Items[X]) -> View[Theta]:
    form = float_form(family, items)
    return plain_view(family, items) if form is None else form_view(form)


def _cloud(family: Family[X, Theta, S], items: Items[X]) -> Cloud[Theta] | None:
    return cloud_of(family, items) if len(items) > _FEW else None


def view_of(family: Family[X, Theta, S], items: Items[X]) -> View[Theta]:
    view, cloud = _any_view(family, items), _cloud(family, items)
    return view if cloud is None else replace(view, step=bell_step(cloud))


def step_of(family: Family[X, Theta, S], items: Items[X]) -> Step[Theta]:
    """The view's step alone, which may spare making the form."""
    cloud = _cloud(family, items)
    return _any_view(family, items).step if cloud is None else bell_step(cloud)
