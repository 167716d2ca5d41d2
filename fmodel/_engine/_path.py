"""When to leave the plain path for the compiled one.

Compiled code takes a second to load, and far longer to compile after an install. A small problem
is solved sooner in plain Python. So a learner whose two paths give the same answer rents before it
buys: it stays plain until this process would have spent about as long as loading takes.
"""

from collections import Counter

_RENT = 1.0  # seconds
_spent: Counter[str] = Counter()


def worth_compiling(learner: str, plain_seconds: float) -> bool:
    """Whether to compile, given a rough figure for what the plain path would take on this call."""
    _spent[learner] += round(1e6 * min(plain_seconds, _RENT))
    return _spent[learner] >= 1e6 * _RENT
