"""A Griffe extension: the reference shows each option of a function, with help of its own.

The shared options are added to a signature and a docstring on import, so the source lacks them.
"""

import inspect
import re
from typing import Any

import griffe

import icon_stats
from icon_stats.cli.flags import described

_ENTRY = re.compile(r"^(\w[\w, ]*?)( :.*)?(?:\n +.*)+", re.MULTILINE)
_PARAMETERS = re.compile(r"(?<=\nParameters\n----------\n).*?(?=\n\n\S|\Z)", re.DOTALL)


class SharedOptions(griffe.Extension):
    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        if not (func.docstring and func.parent.is_module and func.name in icon_stats.__all__):
            return
        function = getattr(icon_stats, func.name)
        if func.parent.path != function.__module__:
            return
        parameters = inspect.signature(function).parameters
        shared = [
            griffe.Parameter(
                name, kind=griffe.ParameterKind.keyword_only, default=repr(item.default)
            )
            for name, item in parameters.items()
            if name not in func.parameters
        ]
        own = [item for item in func.parameters if item.name in parameters]
        func.parameters = griffe.Parameters(*own, *shared)

        def apart(entry: re.Match[str]) -> str:
            # Griffe would give all the names of one entry the default of the first.
            names = entry[1].split(", ")
            return "\n".join(f"{n}{entry[2] or ''}\n    {described(function, n)}" for n in names)

        text = inspect.getdoc(function)
        func.docstring.value = _PARAMETERS.sub(lambda part: _ENTRY.sub(apart, part[0]), text)
