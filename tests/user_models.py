"""Three models of docs/writing-a-model.md, taken from the page itself, and data for them."""

import re
from pathlib import Path

import numpy as np

_PAGE = Path(__file__).parent.parent / "docs" / "writing-a-model.md"
for _block in re.findall(r"```python\n(.*?)```", _PAGE.read_text(encoding="utf-8"), re.S):
    if not re.search(r"check_laws\(|print\(", _block):  # the blocks that only import and define
        exec(re.sub(r"from fmodel\.(laws|changepoint|hmm|mixture|tree) .*", "", _block))

rayleigh, markov_chain, negative_binomial = (
    globals()[name] for name in ("rayleigh", "markov_chain", "negative_binomial")
)


def draw_rayleigh(rng, n, scale=1.0):
    return rng.rayleigh(scale, n)


def draw_markov_chain(rng, n, stay=0.5, length=30):
    """Sequences of 0s and 1s that keep their last symbol with the chance ``stay``."""
    return (np.cumsum(rng.random((n, length)) > stay, axis=1) % 2).tolist()


def draw_negative_binomial(rng, n, mean=3.0, shape=3.0):
    return rng.negative_binomial(shape, shape / (shape + mean), n).tolist()
