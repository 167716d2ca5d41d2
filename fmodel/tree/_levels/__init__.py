"""The fast learner. It grows the plain learner's tree a whole level at a time, and looks ahead."""

from fmodel.tree._levels._growth import PrunedTree, grow
from fmodel.tree._levels._lines import Lines, presort
from fmodel.tree._levels._splits import Search, as_count

__all__ = ["Lines", "PrunedTree", "Search", "as_count", "grow", "presort"]
