"""A Griffe extension: the reference shows the shared options, as ``help()`` does.

They are added to a function's signature and docstring on import, so its source lacks them.
"""

import inspect
from importlib import import_module
from typing import Any

import griffe


class SharedOptions(griffe.Extension):
    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        if not any(item.callable_path.endswith(".with_keywords") for item in func.decorators):
            return
        function = getattr(import_module(func.parent.path), func.name)
        own = [item for item in func.parameters if item.kind != griffe.ParameterKind.var_keyword]
        shared = [
            griffe.Parameter(
                name, kind=griffe.ParameterKind.keyword_only, default=repr(item.default)
            )
            for name, item in inspect.signature(function).parameters.items()
            if name not in func.parameters
        ]
        func.parameters = griffe.Parameters(*own, *shared)
        func.docstring.value = inspect.getdoc(function)
