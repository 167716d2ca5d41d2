"""What the SQ learners of k-DNF and of k-decision lists share.

Both ask every query at τ = ε/(8L), for L monomials, and call an answer of at most 2τ *nothing*.
A true 0 is then nothing with room to spare for rounding, and nothing is truly at most 3τ.
"""

import numpy as np

from fmodel.core import Floats
from fmodel.pac._monomials import Monomials
from fmodel.pac._oracles import OutsideClassError


def tolerance_for(monomials: Monomials, epsilon: float) -> float:
    return epsilon / (8 * len(monomials))


def heaviest(masses: Floats, tau: float) -> int:
    """The first, and so the shortest, of those that may truly be the heaviest."""
    return int(np.argmax(masses >= masses.max() - 2 * tau))


def purest(right: Floats, wrong: Floats, tau: float) -> int:
    """The rule with the least share of mistakes; of two flawless rules, the heavier."""
    return int(np.argmin((wrong + 2 * tau) / (right + wrong + 4 * tau)))


def require_fit(error: float, epsilon: float, tau: float, concept_class: str) -> None:
    """Refuse a hypothesis unless its measured error proves that it is within ε."""
    if error + tau > epsilon:
        raise OutsideClassError(
            f"the best {concept_class} that was found has an error of {error:.3g}, and epsilon is "
            f"{epsilon:.3g}: the target is not a {concept_class}, or the answers were not within "
            f"the tolerance {tau:.3g}; raise k or epsilon, or give the oracle more draws"
        )
