"""Classes that a user could write around any model, from its public members alone."""

from functools import cache

KEEP_MEMBERS = ("centred_on", "fit_prior", "starting_from")  # a calibration may add an evidence
REMAKERS = ("calibrated", "calibrated_on", "with_prior", "with_parts", *KEEP_MEMBERS)


class _Wrapper:
    def __init__(self, inner):
        self.inner = inner

    def __eq__(self, other):
        return type(other) is type(self) and other.inner == self.inner

    def __hash__(self):
        return hash(self.inner)


def _forwarder(name, is_method, without):
    def method(self, *arguments):
        result = getattr(self.inner, name)(*arguments)
        if name in KEEP_MEMBERS:
            return type(self)(result)
        return wrapped(result, without) if name in REMAKERS else result

    return method if is_method else property(lambda self: getattr(self.inner, name))


@cache
def _class_with(members, without):
    return type(
        "Wrapper", (_Wrapper,), {name: _forwarder(name, kind, without) for name, kind in members}
    )


def wrapped(model, without=()):
    """Its class has a method or a property for each public member, and no more."""
    names = [x for x in dir(model) if x[0] != "_" and x not in without and hasattr(model, x)]
    members = tuple((name, callable(getattr(model, name))) for name in names)
    return _class_with(members, without)(model)


class Forwarding(_Wrapper):
    """It forwards every public name that it lacks."""

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.inner, name)
