"""Simulated cohorts and layers whose population shares are known."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import icon_stats

SMALL_SHARE = 0.01
_SITES = np.array(list("ABCDEF"))
_SITE_RATES = [0.3, 0.25, 0.2, 0.13, 0.1, 0.02]  # the last is often missing from a resample
_SHARED_FACTORS = 3
_WITHIN_PERSON = 0.6  # the correlation of one person's noise across scans


@dataclass(frozen=True)
class Population:
    """A layer of `p` columns, caused by `large`, `shortcut` and `small`.

    `proxy` correlates 0.8 with `large`, and `null` is an unrelated six-level factor. With `tied`,
    the proxy is a second cause as strong as the first. With `clustered`, people have 2 to 8 scans,
    and only the shortcut and part of the noise change between them.
    """

    p: int
    activation: str = "gaussian"
    clustered: bool = False
    tied: bool = False
    small_effect: float = 0.15

    def draw(self, n: int, random: np.random.Generator) -> tuple[np.ndarray, pd.DataFrame]:
        """A layer and its concepts."""
        person = np.arange(n)
        if self.clustered:
            person = np.repeat(person, np.resize([2, 8, 5, 3, 7], n))[:n]
        people = person[-1] + 1
        large, small, rest = random.standard_normal((3, people))[:, person]
        concepts = pd.DataFrame(
            {
                "large": large,
                "shortcut": 0.4 * large + random.standard_normal(n) > 0,
                "small": small,
                "proxy": 0.8 * large + 0.6 * rest,
                "null": pd.Categorical(random.choice(_SITES, people, p=_SITE_RATES)[person]),
            }
        )

        def noise(columns: int) -> np.ndarray:
            own = random.standard_normal((n, columns), dtype=np.float32)
            if not self.clustered:
                return own
            lasting = random.standard_normal((people, columns), dtype=np.float32)[person]
            return (1 - _WITHIN_PERSON) ** 0.5 * own + _WITHIN_PERSON**0.5 * lasting

        # The weights belong to the population, so they are the same in every data set.
        fixed = np.random.default_rng(self.p)
        weights = fixed.standard_normal((3 + _SHARED_FACTORS, self.p))
        weights[:, 0] = 1.0
        first = (large + concepts["proxy"]) / 1.9 if self.tied else large
        causes = [first, 0.6 * (concepts["shortcut"] - 0.5), self.small_effect * small]
        signal = np.column_stack([*causes, 0.3 * noise(_SHARED_FACTORS)]).astype(np.float32)
        layer = signal @ weights.astype(np.float32) + noise(self.p)
        layer /= np.sqrt(1.3 + weights[0] ** 2).astype(np.float32)  # about unit variance
        if self.activation == "skewed":
            layer = np.exp(0.6 * layer)
        if self.activation == "relu":  # each column is active in 5% to 30% of rows
            layer = np.maximum(layer - fixed.uniform(0.5, 1.6, self.p).astype(np.float32), 0)
        return layer, concepts.assign(person=person) if self.clustered else concepts

    def shares(self, n: int) -> "pd.Series[float]":
        """The population's shares, from `n` independent rows. The true zeros are exact."""
        sample = replace(self, clustered=False).draw(n, np.random.default_rng(0))
        frame = icon_stats.fit(*sample, curved=False).to_frame()
        shares = frame.set_index("concept")["importance"].copy()
        shares[["null"] if self.tied else ["null", "proxy"]] = 0.0
        return shares

    def tuned(self, n: int) -> "Population":
        """The same population, with the effect of `small` set to give it `SMALL_SHARE`."""
        scale = np.sqrt(SMALL_SHARE / self.shares(n)["small"])
        return replace(self, small_effect=float(self.small_effect * scale))
