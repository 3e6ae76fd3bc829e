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
    from icon_stats.auditing.audit import audit
    from icon_stats.auditing.result import Audit
    from icon_stats.auditing.validate import validate
    from icon_stats.baselines.compare import compare
    from icon_stats.baselines.result import Comparison
    from icon_stats.baselines.total_variation import total_variation
    from icon_stats.data.layers.stored import Store, open_store
    from icon_stats.data.nifti.read_nifti import read_nifti
    from icon_stats.data.read_table import read_table
    from icon_stats.inspection.inspect_table import inspect_table
    from icon_stats.inspection.result import Inspection
    from icon_stats.networks.capture import capture, list_layers
    from icon_stats.patterns.explore import explore
    from icon_stats.patterns.find_leaks import Leaks, find_leaks
    from icon_stats.patterns.result import Exploration
    from icon_stats.performance.result import SubgroupResults
    from icon_stats.performance.subgroups import subgroups
    from icon_stats.performance.transfer import transfer
    from icon_stats.performance.transfer_result import Transfer
    from icon_stats.reliance.balance import balance, balance_weights
    from icon_stats.reliance.ood_test import ood_test
    from icon_stats.reliance.partial_r2_test import partial_r2_test
    from icon_stats.reliance.results import OodResults, PartialR2Results, ValidationResults
    from icon_stats.repair.erase import erase
    from icon_stats.repair.eraser import Eraser
    from icon_stats.repair.erasure_test import ErasureResults, erasure_test
    from icon_stats.repair.intervene import Intervention, intervene
    from icon_stats.results.load import load
    from icon_stats.shares.combine import combine
    from icon_stats.shares.combined import CombinedResults
    from icon_stats.shares.fit import fit
    from icon_stats.shares.result import IconResults
    from icon_stats.shares.voxel_map import voxel_map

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
    "Intervention",
    "Leaks",
    "OodResults",
    "PartialR2Results",
    "Store",
    "SubgroupResults",
    "Transfer",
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
    "find_leaks",
    "fit",
    "inspect_table",
    "intervene",
    "list_layers",
    "load",
    "ood_test",
    "open_store",
    "partial_r2_test",
    "read_nifti",
    "read_table",
    "subgroups",
    "total_variation",
    "transfer",
    "validate",
    "voxel_map",
]

# Each name is imported on first use, so that `import icon_stats` does not wait for pandas,
# statsmodels or torch.
_HOMES = {
    "Audit": "auditing.result",
    "CombinedResults": "shares.combined",
    "Comparison": "baselines.result",
    "Eraser": "repair.eraser",
    "ErasureResults": "repair.erasure_test",
    "Exploration": "patterns.result",
    "IconResults": "shares.result",
    "Inspection": "inspection.result",
    "Intervention": "repair.intervene",
    "Leaks": "patterns.find_leaks",
    "OodResults": "reliance.results",
    "PartialR2Results": "reliance.results",
    "Store": "data.layers.stored",
    "SubgroupResults": "performance.result",
    "Transfer": "performance.transfer_result",
    "ValidationResults": "reliance.results",
    "audit": "auditing.audit",
    "balance": "reliance.balance",
    "balance_weights": "reliance.balance",
    "capture": "networks.capture",
    "combine": "shares.combine",
    "compare": "baselines.compare",
    "erase": "repair.erase",
    "erasure_test": "repair.erasure_test",
    "explore": "patterns.explore",
    "find_leaks": "patterns.find_leaks",
    "fit": "shares.fit",
    "inspect_table": "inspection.inspect_table",
    "intervene": "repair.intervene",
    "list_layers": "networks.capture",
    "load": "results.load",
    "ood_test": "reliance.ood_test",
    "open_store": "data.layers.stored",
    "partial_r2_test": "reliance.partial_r2_test",
    "read_nifti": "data.nifti.read_nifti",
    "read_table": "data.read_table",
    "subgroups": "performance.subgroups",
    "total_variation": "baselines.total_variation",
    "transfer": "performance.transfer",
    "validate": "auditing.validate",
    "voxel_map": "shares.voxel_map",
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
