"""The public names and signatures, pinned. A program written against them must keep working.

After adding to the interface, rewrite the list with ``python -m tests.test_public_interface``. The
diff may add lines, and optional arguments; anything else in it is a break.
"""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

PINNED = Path(__file__).with_name("public_interface.txt")
DOCS = "".join(
    block
    for page in sorted(Path(__file__).parents[1].glob("docs/**/*.md"))
    for block in re.findall(r"```python\n.*?```|`[^`\n]+`", page.read_text(encoding="utf-8"), re.S)
)
PACKAGES = [
    *("", ".models", ".models.estimators", ".changepoint", ".tree", ".mixture"),
    *(".hmm", ".sklearn", ".pac", ".pu", ".laws", ".plot", ".storage", ".datasets"),
]
OPERATORS = ("__call__", "__float__", "__getitem__", "__invert__", "__iter__", "__len__")


def exports():
    for package in PACKAGES:
        module = importlib.import_module(f"fmodel{package}")
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def arguments(function):
    """The signature without its types, which differ in spelling between Python versions."""
    parameters = [
        parameter.replace(annotation=inspect.Parameter.empty)
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self" and not name.startswith("_")
    ]
    return re.sub(r" at 0x\w+", "", str(inspect.Signature(parameters)))


def members(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("fmodel")]
    names = {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}
    for name in sorted(names):
        generated = name.startswith("set_") and name.endswith("_request")  # by scikit-learn
        if (not name.startswith("_") and not generated) or name in OPERATORS:
            member = getattr(kind, name, None)
            yield name + (
                arguments(member) if inspect.isfunction(member) or inspect.ismethod(member) else ""
            )


def is_built_by_users(kind):
    """Results and statistics come from the library, so their constructors are not promised."""
    record = dataclasses.is_dataclass(kind) or issubclass(kind, tuple)
    called = re.search(
        rf"\b{kind.__name__}(\[[^\n]*?\])?\(", DOCS + (kind.__doc__ or "").partition(">>>")[2]
    )
    return record and (called is not None or kind.__name__.endswith("Theta"))


def describe(path, value):
    if inspect.isclass(value) and value.__module__.startswith("fmodel"):
        built = is_built_by_users(value)
        yield path + (arguments(value) if built else "")
        yield from (f"{path}.{member}" for member in members(value))
    else:
        yield path + (arguments(value) if inspect.isfunction(value) else "")


def interface():
    seen = set()
    for path, value in exports():
        yield from [path] if id(value) in seen else describe(path, value)
        seen.add(id(value))


def test_the_interface_is_the_pinned_one():
    assert list(interface()) == PINNED.read_text(encoding="utf-8").splitlines()


def test_every_public_function_has_a_runnable_example():
    functions = [(path, value) for path, value in exports() if inspect.isfunction(value)]
    assert [path for path, value in functions if ">>>" not in (value.__doc__ or "")] == []


if __name__ == "__main__":
    PINNED.write_text("\n".join(interface()) + "\n", encoding="utf-8")
