"""PyTorch, imported on first use, so that the package imports without it."""

from typing import TYPE_CHECKING

from icon_stats._util.errors import require

__all__ = ["torch"]

if TYPE_CHECKING:
    import torch
else:

    class _Deferred:
        def __getattr__(self, name):
            if name.startswith("__"):  # Tools such as doctest look for these in every global.
                raise AttributeError(name)
            value = getattr(require("torch", "torch"), name)
            setattr(self, name, value)
            return value

    torch = _Deferred()
