"""Trees, forests, mixtures and rules as scikit-learn estimators.

They take frames with text and missing cells as they are. Install the ``sklearn`` extra.
"""

try:
    from fmodel.sklearn._mixture import MixtureModel
    from fmodel.sklearn._rules import RuleClassifier
    from fmodel.sklearn._trees import (
        ForestClassifier,
        ForestRegressor,
        TreeClassifier,
        TreeRegressor,
    )
except ModuleNotFoundError as error:
    error.add_note('fmodel.sklearn needs scikit-learn: pip install it, or the "sklearn" extra')
    raise

__all__ = [
    "ForestClassifier",
    "ForestRegressor",
    "MixtureModel",
    "RuleClassifier",
    "TreeClassifier",
    "TreeRegressor",
]
