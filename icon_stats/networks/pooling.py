"""Averaging a layer over space or tokens, with padding left out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from icon_stats._util.errors import InputError, arg, unknown_name
from icon_stats.networks._torch import tensors, torch
from icon_stats.networks.sites import Site, matches

Pool = str | Mapping[str, str | None] | None
TokenMask = str | Callable[[Any], Any] | None

TOKEN_POOLS = ("tokens", "first", "last")
POOLS = ("spatial", *TOKEN_POOLS)


def pools_by_layer(pool: Pool, sites: Mapping[str, Site]) -> dict[str, str | None]:
    """The pooling of each layer. In a mapping, the first key that fits a layer counts."""
    rules = pool if isinstance(pool, Mapping) else {"**": pool}
    pools: dict[str, str | None] = {}
    for pattern, kind in rules.items():
        if kind is not None and kind not in POOLS:
            raise unknown_name("pool", kind, POOLS)
        fits = partial(matches, str(pattern))
        fitting = [name for name, site in sites.items() if fits(name) or fits(site.module)]
        if not fitting:
            raise unknown_name(f"layer for {arg('pool')} that matches", pattern, sites)
        pools = dict.fromkeys(fitting, kind) | pools
    return {name: pools.get(name) for name in sites}


def find_mask(batch: Any, token_mask: TokenMask) -> torch.Tensor | None:
    """Which tokens are real, as (rows, tokens) booleans, if the batch says."""
    first = batch[0] if isinstance(batch, tuple | list) else batch
    keyed = first if isinstance(first, Mapping) else {}
    if callable(token_mask):
        mask = token_mask(batch)
    elif isinstance(token_mask, str):
        if token_mask not in keyed:
            raise unknown_name("token_mask key", token_mask, keyed)
        mask = keyed[token_mask]
    elif token_mask is not None:
        raise InputError(f"{arg('token_mask')} must be a key of the batch or a function of it.")
    elif "attention_mask" in keyed:
        mask = keyed["attention_mask"]
    elif "src_key_padding_mask" in keyed:
        mask = keyed["src_key_padding_mask"] == 0
    else:
        return None
    return torch.as_tensor(mask).clone()


def pooled(
    values: torch.Tensor,
    pool: str | None,
    mask: torch.Tensor | None,
    name: str,
    *,
    gradient: bool = False,
) -> torch.Tensor:
    """Pool a tensor that has its rows first.

    Moving a pooled layer along a direction moves each pooled position by as much, so its
    `gradient` is the sum over those positions, not their mean.

    >>> values = torch.tensor([[[1.0], [3.0], [50.0]]])
    >>> pooled(values, "tokens", torch.tensor([[1, 1, 0]]), "layer")
    tensor([[2.]])
    """
    if pool is None or values.ndim <= 2:
        return values
    if pool == "spatial":
        if mask is None or values.ndim != 3 or mask.shape[-1] != values.shape[2]:
            axes = tuple(range(2, values.ndim))
            return values.sum(axes) if gradient else values.mean(axes)
        values = values.transpose(1, 2)
    real = _real_tokens(values, mask, pool, name)
    values = values.flatten(1, -2)
    if pool in ("first", "last"):
        order = real.cumsum(1)
        real = real & (order == (1 if pool == "first" else order[:, -1:]))
    # Multiplying by the mask would let a NaN in the padding through.
    total = values.where(real[..., None], 0).sum(1)
    return total if gradient else total / real.sum(1, keepdim=True)


def _real_tokens(
    values: torch.Tensor, mask: torch.Tensor | None, pool: str, name: str
) -> torch.Tensor:
    if values.ndim != 3 and (mask is not None or pool != "tokens"):
        raise InputError(
            f"Pooling over tokens needs (tokens, features) for each row, but layer {name!r} has "
            f"{tuple(values.shape[1:])}. Choose {arg('pool')} by layer, in a mapping."
        )
    if mask is None:
        return values.new_ones((len(values), values.shape[1:-1].numel()), dtype=torch.bool)
    if mask.shape != values.shape[:2]:
        raise InputError(
            f"The token mask has shape {tuple(mask.shape)}, but layer {name!r} has (rows, tokens) "
            f"{tuple(values.shape[:2])}. Give one that fits as {arg('token_mask')}."
        )
    if not ((mask == 0) | (mask == 1)).all() or not mask.any(1).all():
        raise InputError(
            "The token mask must be 1 for a real token and 0 for padding, with a real token in "
            f"every row. Leave empty rows out, or give another as {arg('token_mask')}."
        )
    return mask.to(values.device, torch.bool)


def padding_problem(
    values: torch.Tensor, pool: str | None, mask: torch.Tensor | None, batch: Any, packs: bool
) -> str:
    """How padding would enter a layer that has its rows first, if the batch shows any.

    `packs` says that the model has packed sequences of unequal length.
    """
    steps = next((tensor for _, tensor in tensors(batch) if tensor.ndim > 1), values)
    if mask is not None and values.ndim > 2:
        is_signal = steps.is_floating_point() and steps.shape[-1] == mask.shape[-1]  # Downsampled.
        is_left_out = pool in TOKEN_POOLS or (pool and values.shape[2:] == mask.shape[-1:])
        if (is_signal or mask.shape[-1] in values.shape[1:]) and not is_left_out and not mask.all():
            return f"keeps the padding of its rows. {arg('pool', 'tokens')} leaves that out"
    if mask is not None or pool is None or values.ndim <= 2:
        return ""
    if pool == "spatial":
        steps, is_sequence = steps.movedim(-1, 1), values.ndim == 3 and steps.ndim <= 3
    else:  # A few tokens, such as that of the class, may have been added.
        is_sequence = steps.ndim == 2 or 0 <= values.shape[1] - steps.shape[1] < 3
    at_end = pool != "first" and (packs or (is_sequence and _is_padded(steps)))
    if at_end or (pool != "last" and is_sequence and _is_padded(steps.flip(1))):
        return (
            "would be pooled with its padding, since the batch has no attention_mask. Say which "
            "tokens are real, as in token_mask=lambda batch: batch != 0"
        )
    return ""


def _is_padded(steps: torch.Tensor) -> bool:
    """Whether some rows end in a run of one value that fills no step elsewhere."""
    steps = steps.nan_to_num().reshape(*steps.shape[:2], -1)
    tails = steps[:, -3:].flatten(1) if steps.shape[2] == 1 else steps[:, -1]
    for value in torch.unique(tails[(tails == tails[:, :1]).all(1), 0]):
        real = (steps != value).any(2)
        if real[:, 0].all() and (real[:, :-1] >= real[:, 1:]).all():
            return True
    return False


def layout_problem(shape: tuple[int, ...], pool: str | None, module: torch.nn.Module | None) -> str:
    """Say so where the module's width shows that the pooling averages over its features."""
    if module is None or pool is None or len(shape) < 2:
        return ""
    widths = [width for width in map(_width, module.modules()) if width]
    kept, other = (shape[0], shape[-1]) if pool == "spatial" else (shape[-1], shape[0])
    if not widths or other != widths[-1] or kept in widths:
        return ""
    return (
        f"has shape {shape} for each row and seems to have {other} features, which "
        f"{arg('pool', pool)} averages away. "
        f"{arg('pool', 'tokens' if pool == 'spatial' else 'spatial')} would keep them"
    )


def _width(module: torch.nn.Module) -> int | None:
    names = ("out_channels", "out_features", "num_features", "embedding_dim", "hidden_size")
    sizes = [getattr(module, name, None) for name in names]
    if isinstance(module, torch.nn.LayerNorm):
        sizes = [module.normalized_shape[-1]] if len(module.normalized_shape) == 1 else []
    return next((size for size in sizes if isinstance(size, int)), None)
