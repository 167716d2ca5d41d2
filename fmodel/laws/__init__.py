"""Executable laws for model types. Needs Hypothesis: install the ``laws`` extra."""

try:
    from fmodel.laws._check import check_laws
except ModuleNotFoundError as error:
    error.add_note('fmodel.laws needs Hypothesis: pip install hypothesis, or the "laws" extra')
    raise

__all__ = ["check_laws"]
