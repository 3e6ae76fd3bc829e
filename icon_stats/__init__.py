"""Audit neural networks by splitting each layer's variance among concepts.

The public interface is the names in ``__all__`` and the modules ``datasets``, ``plots`` and
``rbridge``. Everything else is internal and may change.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from icon_stats._util.errors import IconError, IconWarning
from icon_stats._version import __version__

if TYPE_CHECKING:
    from icon_stats import datasets as datasets
    from icon_stats import plots as plots
    from icon_stats import rbridge as rbridge
    from icon_stats.api.audit import audit
    from icon_stats.api.balance import balance
    from icon_stats.api.balance_weights import balance_weights
    from icon_stats.api.capture import capture
    from icon_stats.api.combine import combine
    from icon_stats.api.compare import compare
    from icon_stats.api.erase import erase
    from icon_stats.api.erasure_test import erasure_test
    from icon_stats.api.explore import explore
    from icon_stats.api.fit import fit
    from icon_stats.api.inspect_table import inspect_table
    from icon_stats.api.list_layers import list_layers
    from icon_stats.api.load import load
    from icon_stats.api.ood_test import ood_test
    from icon_stats.api.open_store import open_store
    from icon_stats.api.partial_r2_test import partial_r2_test
    from icon_stats.api.read_nifti import read_nifti
    from icon_stats.api.read_table import read_table
    from icon_stats.api.subgroups import subgroups
    from icon_stats.api.total_variation import total_variation
    from icon_stats.api.validate import validate
    from icon_stats.api.voxel_map import voxel_map
    from icon_stats.io.store.reader import Store
    from icon_stats.results.audit_results import Audit
    from icon_stats.results.combined import CombinedResults
    from icon_stats.results.comparison import Comparison
    from icon_stats.results.eraser import Eraser
    from icon_stats.results.erasure_results import ErasureResults
    from icon_stats.results.exploration import Exploration
    from icon_stats.results.icon_results import IconResults
    from icon_stats.results.inspection import Inspection
    from icon_stats.results.subgroup_results import SubgroupResults
    from icon_stats.results.validation import OodResults, PartialR2Results, ValidationResults

__all__ = [
    "Audit",
    "CombinedResults",
    "Comparison",
    "Eraser",
    "ErasureResults",
    "Exploration",
    "IconError",
    "IconResults",
    "IconWarning",
    "Inspection",
    "OodResults",
    "PartialR2Results",
    "Store",
    "SubgroupResults",
    "ValidationResults",
    "__version__",
    "audit",
    "balance",
    "balance_weights",
    "capture",
    "combine",
    "compare",
    "erase",
    "erasure_test",
    "explore",
    "fit",
    "inspect_table",
    "list_layers",
    "load",
    "ood_test",
    "open_store",
    "partial_r2_test",
    "read_nifti",
    "read_table",
    "subgroups",
    "total_variation",
    "validate",
    "voxel_map",
]

# Each name is imported on first use, so that `import icon_stats` does not wait for pandas,
# statsmodels or torch. A function lives in the file of its name in api/.
_CLASSES = {
    "Audit": "results.audit_results",
    "CombinedResults": "results.combined",
    "Comparison": "results.comparison",
    "Eraser": "results.eraser",
    "ErasureResults": "results.erasure_results",
    "Exploration": "results.exploration",
    "IconResults": "results.icon_results",
    "Inspection": "results.inspection",
    "OodResults": "results.validation",
    "PartialR2Results": "results.validation",
    "Store": "io.store.reader",
    "SubgroupResults": "results.subgroup_results",
    "ValidationResults": "results.validation",
}
_MODULES = ("datasets", "plots", "rbridge")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in __all__:
            home = _CLASSES.get(name, f"api.{name}")
            return getattr(_import_module(f"{__name__}.{home}"), name)
        if name in _MODULES:
            return _import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted(__all__)
