"""Decision trees and forests, with any model type in their leaves."""

from fmodel._table import Condition, IsMissing, OneOf, Threshold
from fmodel.tree._forest import Forest
from fmodel.tree._grow import grow_tree
from fmodel.tree._grow_forest import grow_forest
from fmodel.tree._nodes import Branch, Leaf
from fmodel.tree._tree import Tree

__all__ = [
    "Branch",
    "Condition",
    "Forest",
    "IsMissing",
    "Leaf",
    "OneOf",
    "Threshold",
    "Tree",
    "grow_forest",
    "grow_tree",
]
