"""Audit neural networks by splitting each layer's variance among concepts.

The public interface is the names in ``__all__`` and the modules ``datasets``, ``plots`` and
``rbridge``. Everything else is internal and may change.
"""

import ast as _ast
from importlib import import_module as _import_module
from pkgutil import get_data as _get_data
from typing import TYPE_CHECKING

from icon_stats._util.errors import IconError, IconWarning
from icon_stats._version import __version__

if TYPE_CHECKING:
    from icon_stats import datasets as datasets
    from icon_stats import plots as plots
    from icon_stats import rbridge as rbridge
    from icon_stats.auditing.audit import audit as audit
    from icon_stats.auditing.result import Audit as Audit
    from icon_stats.auditing.validate import validate as validate
    from icon_stats.baselines.compare import compare as compare
    from icon_stats.baselines.compare import total_variation as total_variation
    from icon_stats.baselines.result import Comparison as Comparison
    from icon_stats.data.layers.stored import Store as Store
    from icon_stats.data.layers.stored import open_store as open_store
    from icon_stats.data.nifti.read_nifti import read_nifti as read_nifti
    from icon_stats.data.read_table import read_table as read_table
    from icon_stats.inspection.inspect_table import Inspection as Inspection
    from icon_stats.inspection.inspect_table import inspect_table as inspect_table
    from icon_stats.networks.capture import capture as capture
    from icon_stats.networks.capture import list_layers as list_layers
    from icon_stats.patterns.explore import explore as explore
    from icon_stats.patterns.find_leaks import Leaks as Leaks
    from icon_stats.patterns.find_leaks import find_leaks as find_leaks
    from icon_stats.patterns.result import Exploration as Exploration
    from icon_stats.performance.result import SubgroupResults as SubgroupResults
    from icon_stats.performance.subgroups import subgroups as subgroups
    from icon_stats.performance.transfer import transfer as transfer
    from icon_stats.performance.transfer_result import Transfer as Transfer
    from icon_stats.reliance.balance import balance as balance
    from icon_stats.reliance.balance import balance_weights as balance_weights
    from icon_stats.reliance.ood_test import ood_test as ood_test
    from icon_stats.reliance.partial_r2_test import partial_r2_test as partial_r2_test
    from icon_stats.reliance.results import OodResults as OodResults
    from icon_stats.reliance.results import PartialR2Results as PartialR2Results
    from icon_stats.reliance.results import ValidationResults as ValidationResults
    from icon_stats.repair.erase import erase as erase
    from icon_stats.repair.eraser import Eraser as Eraser
    from icon_stats.repair.erasure_test import ErasureResults as ErasureResults
    from icon_stats.repair.erasure_test import erasure_test as erasure_test
    from icon_stats.repair.intervene import Intervention as Intervention
    from icon_stats.repair.intervene import intervene as intervene
    from icon_stats.results.storage import load as load
    from icon_stats.shares.combine import CombinedResults as CombinedResults
    from icon_stats.shares.combine import combine as combine
    from icon_stats.shares.fit import fit as fit
    from icon_stats.shares.result import IconResults as IconResults
    from icon_stats.shares.voxel_map import voxel_map as voxel_map

# Each name is imported on first use, so that `import icon_stats` does not wait for pandas,
# statsmodels or torch. The imports above, which only type checkers run, say where it lives.
_HOMES = {
    name.name: str(node.module)
    for node in _ast.walk(_ast.parse(_get_data(__name__, "__init__.py") or b""))
    if isinstance(node, _ast.ImportFrom) and node.module != __name__
    for name in node.names
    if name.asname == name.name
}
__all__ = [*sorted(_HOMES), "IconError", "IconWarning", "__version__"]
_MODULES = ("datasets", "plots", "rbridge")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(_import_module(_HOMES[name]), name)
        if name in _MODULES:
            return _import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted(__all__)
