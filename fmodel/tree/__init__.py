"""Decision trees with any model type in their leaves."""

from fmodel._table import Condition, IsMissing, OneOf, Threshold
from fmodel.tree._grow import grow_tree
from fmodel.tree._nodes import Branch, Leaf
from fmodel.tree._tree import Tree

__all__ = ["Branch", "Condition", "IsMissing", "Leaf", "OneOf", "Threshold", "Tree", "grow_tree"]
