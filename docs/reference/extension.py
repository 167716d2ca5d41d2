"""Two adjustments to how mkdocstrings reads the source for the reference."""

import re

import griffe

_EXAMPLE = re.compile(r"^>>> .*(?:\n.+)*", re.M)


class Reference(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        """Show a doctest as code."""
        if obj.docstring:
            obj.docstring.value = _EXAMPLE.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)

    def on_function_instance(self, *, func: griffe.Function, **_: object) -> None:
        """Show the ``Result`` that ``@fallible`` wraps around a function's value."""
        if any(str(decorator.value) == "fallible" for decorator in func.decorators):
            func.returns = f"Result[{func.returns}, FmodelError]"
