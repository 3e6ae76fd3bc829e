"""The estimator written the slow, plain way, on scikit-learn's PLS and statsmodels' regressions."""

import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.linalg import orth
from sklearn.cross_decomposition import PLSSVD


def encode(column):
    if not pd.api.types.is_numeric_dtype(column):
        column = pd.get_dummies(column)
    block = np.asarray(column, float).reshape(len(column), -1)
    return orth(block - block.mean(axis=0), rcond=1e-9) * np.sqrt(len(block))


def regress(score, blocks):
    """The explained variance and the rank."""
    design = np.column_stack([np.ones(len(score)), *blocks])
    with warnings.catch_warnings(action="ignore"):
        fit = sm.OLS(score, orth(design, rcond=1e-9)).fit()
    return score.var() - fit.ssr / len(score), np.linalg.matrix_rank(design, tol=1e-7) - 1


def type_one(score, blocks, order):
    steps = [regress(score, [blocks[k] for k in order[:at]]) for at in range(len(order) + 1)]
    return pd.DataFrame(np.diff(steps, axis=0), index=order, columns=["variance", "df"])


def coarser_first(order, nested):
    """The order with each pair's coarse factor no later than its fine one."""
    for coarse, fine in nested:
        if order.index(coarse) > order.index(fine):
            order = [k for k in order if k != coarse]
            order.insert(order.index(fine), coarse)
    return order


def share_out(score, blocks, order, rank, nested):
    """One component's sequential table, and the number of stand-ins that were sent back."""
    n, moved = len(score), []
    while True:
        table = type_one(score, blocks, order)
        noise = (score.var() - table["variance"].sum()) / (n - 1 - rank)
        threshold = table["df"] * np.log(n) * noise
        active = [k for k in order if table.at[k, "df"] and table.at[k, "variance"] > threshold[k]]
        together = regress(score, [blocks[k] for k in active])[0]
        ratios = {
            k: (together - regress(score, [blocks[j] for j in active if j != k])[0]) / threshold[k]
            for k in active
            if k not in moved and not any((k, other) in nested for other in active)
        }
        if not ratios or min(ratios.values()) >= 1:
            return table, len(moved)
        weakest = min(ratios, key=ratios.get)
        last = [weakest, *(fine for coarse, fine in nested if coarse == weakest)]
        order, moved = [k for k in order if k not in last] + last, moved + last


def icon(layer, concepts, nested=()):
    """Raw, corrected, unique and marginal shares, and the number of stand-ins sent back."""
    layer = (layer - layer.mean(axis=0)) / layer.std(axis=0)
    blocks = {name: encode(column) for name, column in concepts.items()}
    design = np.hstack(list(blocks.values()))
    owner = np.repeat(list(blocks), [block.shape[1] for block in blocks.values()])
    (n, p), rank = layer.shape, np.linalg.matrix_rank(design, tol=1e-7)

    pls = PLSSVD(n_components=min(rank, p), scale=False).fit(design, layer)
    tables, moves = [], 0
    for loading, weights in zip(pls.x_weights_.T, pls.y_weights_.T, strict=True):
        order = sorted(blocks, key=lambda name: -np.sum(loading[owner == name] ** 2))
        table, moved = share_out(
            layer @ weights, blocks, coarser_first(order, nested), rank, nested
        )
        tables.append(table.loc[list(blocks)])
        moves += moved
    raw = sum(table["variance"] for table in tables) / p
    df = sum(table["df"] for table in tables) / len(tables)

    def rsquared(names):
        return np.mean([regress(column, [blocks[k] for k in names])[0] for column in layer.T])

    full = rsquared(blocks)
    shares = {
        "raw": raw,
        "importance": (raw - df * (1 - full) / (n - 1 - rank)).clip(lower=0),
        "unique": {k: full - rsquared([j for j in blocks if j != k]) for k in blocks},
        "marginal": {k: rsquared([k]) for k in blocks},
    }
    return pd.DataFrame(shares), moves
