"""Audit neural networks by splitting each layer's variance among concepts.

The public interface is the names in ``__all__`` and the modules ``datasets``, ``plots`` and
``rbridge``. Everything else is internal and may change.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from icon_stats._errors import IconError, IconWarning
from icon_stats._version import __version__

if TYPE_CHECKING:
    from icon_stats import datasets as datasets
    from icon_stats import plots as plots
    from icon_stats import rbridge as rbridge
    from icon_stats._fit import fit
    from icon_stats._voxel_map import voxel_map
    from icon_stats.baselines.comparing import compare
    from icon_stats.baselines.distance import total_variation
    from icon_stats.checks.balancing import balance
    from icon_stats.checks.ood import ood_test
    from icon_stats.checks.partial_r2 import partial_r2_test
    from icon_stats.checks.validating import validate
    from icon_stats.design.inspection import inspect_table
    from icon_stats.io.nifti import read_nifti
    from icon_stats.io.store import open_store
    from icon_stats.io.tables import read_table
    from icon_stats.networks.capturing import capture
    from icon_stats.networks.listing import list_layers
    from icon_stats.results.fit import IconResults
    from icon_stats.results.storage import load

__all__ = [
    "IconError",
    "IconResults",
    "IconWarning",
    "__version__",
    "balance",
    "capture",
    "compare",
    "fit",
    "inspect_table",
    "list_layers",
    "load",
    "ood_test",
    "open_store",
    "partial_r2_test",
    "read_nifti",
    "read_table",
    "total_variation",
    "validate",
    "voxel_map",
]

# Each name is imported on first use, so that `import icon_stats` does not wait for pandas,
# statsmodels or torch.
_HOMES = {
    "IconResults": "results.fit",
    "balance": "checks.balancing",
    "capture": "networks.capturing",
    "compare": "baselines.comparing",
    "fit": "_fit",
    "inspect_table": "design.inspection",
    "list_layers": "networks.listing",
    "load": "results.storage",
    "ood_test": "checks.ood",
    "open_store": "io.store",
    "partial_r2_test": "checks.partial_r2",
    "read_nifti": "io.nifti",
    "read_table": "io.tables",
    "total_variation": "baselines.distance",
    "validate": "checks.validating",
    "voxel_map": "_voxel_map",
}
_MODULES = ("datasets", "plots", "rbridge")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name)
        if name in _MODULES:
            return _import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted(__all__)
