"""Which of the members that a wrapper takes from the model inside it are true of the wrapper.

A member rests on some others, as ``stack`` does on ``ll``. A wrapper that has replaced one of those
counts as lacking the member, so it never gets the answers of the model inside.
"""

_DENSITY = ("ss", "lpr", "lprs", "ll")
_LIKELIHOOD = (*_DENSITY, "mle", "present", "log_evidence", "message_length")

_SHORTCUTS = {
    **dict.fromkeys(["stack", "shares", "bell", "mle_of_moments"], _LIKELIHOOD),
    **dict.fromkeys(["fit_prior", "with_prior", "starting_from"], _LIKELIHOOD),
    "calibrated_on": (*_LIKELIHOOD, "calibrated"),
    "prepared": ("ss", "lprs", "stack"),
}
"""These rest on private members too, which a subclass of a final class may have replaced."""

_RESTS_ON = {
    **_SHORTCUTS,
    **dict.fromkeys(["calibrated", "centred_on"], _LIKELIHOOD),  # they return the model inside
    **dict.fromkeys(["sample", "log_evidence", "posterior_mean", "message_length"], _DENSITY),
    "lprs": ("lpr",),
}


def offers(model: object, name: str) -> bool:
    """Whether the model has this member, and has not replaced what the member rests on."""
    if (member := getattr(model, name, None)) is None or name not in _RESTS_ON:
        return member is not None
    owner = _owner(member, model)
    if name in _SHORTCUTS and any("__final__" in vars(base) for base in type(owner).__mro__[1:]):
        return False
    if owner is model or not hasattr(owner, "ll"):
        return True
    others = (other for other in _RESTS_ON[name] if hasattr(model, other))
    return all(getattr(model, other) == getattr(owner, other, None) for other in others)


def describes_itself(model: object) -> bool:
    """Whether its description was made for its own density, and not for one that it replaced."""
    if _defines_description(model):
        return True
    owners = (_owner(getattr(model, name), model) for name in _DENSITY[1:] if hasattr(model, name))
    return all(map(_defines_description, owners))


def _owner(member: object, model: object) -> object:
    """The object to which a method is bound. Any other function is the model's own."""
    owner = getattr(member, "__self__", model)
    return model if isinstance(owner, type) else owner


def _defines_description(model: object) -> bool:
    return hasattr(type(model), "description") or "description" in getattr(model, "__dict__", ())
