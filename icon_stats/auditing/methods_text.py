"""A methods paragraph that states what was run, and its references."""

from collections.abc import Sequence

from icon_stats._util.errors import quoted
from icon_stats.auditing.result import Audit
from icon_stats.auditing.summary import has_layers
from icon_stats.display.text import confidence, count, percent
from icon_stats.patterns.find_leaks import Leaks
from icon_stats.performance.transfer_result import Transfer
from icon_stats.reliance.results import OodResults, PartialR2Results, ValidationResults
from icon_stats.reliance.verdicts import Check
from icon_stats.repair.eraser import Eraser
from icon_stats.repair.erasure_test import ErasureResults
from icon_stats.repair.intervene import Intervention
from icon_stats.shares.result import IconResults

_REFERENCES = {
    "icon": "Rane et al. ICON Decomposition: Multivariate Concept-Level Explanations of Deep "
    "Representations for Model Auditing. arXiv:2608.26083, version 1.",
    "holm": "Holm S (1979). A simple sequentially rejective multiple test procedure. Scandinavian "
    "Journal of Statistics 6(2), 65-70.",
    "weights": "Deville J-C, Särndal C-E (1992). Calibration estimators in survey sampling. "
    "Journal of the American Statistical Association 87(418), 376-382.",
    "ica": "Hyvärinen A, Oja E (2000). Independent component analysis: algorithms and "
    "applications. Neural Networks 13(4-5), 411-430.",
    "leace": "Belrose N et al. (2023). LEACE: perfect linear concept erasure in closed form. "
    "arXiv:2306.03819.",
}
_SCALED = {
    None: "standardised, unless they were principal components",
    True: "standardised",
    False: "not standardised",
}
_FURTHER: dict[type, str] = {
    Leaks: "We searched the test rows for near-duplicates of training rows, after whitening.",
    Intervention: "We compared the model's output for each row with and without an edit of it.",
    Transfer: (
        "From the same kind of regression we forecast performance in the external cohort, and "
        "split its change among the outcome and the concepts by Shapley's rule."
    ),
}


class Methods:
    """The paragraph's `sentences`, and the `references` in the order in which they cite them."""

    def __init__(
        self,
        fit: IconResults,
        audit: Audit | None,
        tests: Sequence[Check],
        further: Sequence[object],
        alpha: float,
    ) -> None:
        self._cited: list[str] = []
        self.sentences = [] if audit is None else self._verdicts(audit)
        self.sentences += [*self._fit(fit, audit), *self._inference(fit, alpha)]
        for test in tests:
            parts = (test.ood, test.partial_r2) if isinstance(test, ValidationResults) else (test,)
            self.sentences += [self._test(part) for part in parts if part is not None]
        if audit is not None and audit.subgroups is not None:
            self.sentences += ["We measured performance in each concept's levels or quartiles."]
        if audit is not None and (found := audit.exploration) is not None:
            self.sentences.append(
                f"We searched what the concepts leave of {found.layer!r} for patterns by "
                f"independent component analysis {self._cite('ica')}, and kept those that two "
                "halves of the data both gave."
            )
        self.sentences += filter(None, dict.fromkeys(_FURTHER.get(type(x)) for x in further))
        self.sentences += dict.fromkeys(
            f"We removed {quoted(item.removed)} from the layer {item.layer!r} with a linear eraser "
            f"based on LEACE {self._cite('leace')}"
            + f", keeping {quoted(item.kept)}" * bool(item.kept)
            + "."
            for item in further
            if isinstance(item, Eraser | ErasureResults)
        )
        version = fit.settings["versions"]["icon_stats"]
        self.references = [_REFERENCES[key] for key in self._cited]
        self.references.append(
            f"The icon_stats developers. icon_stats: audit neural networks for shortcuts, version "
            f"{version}."
        )
        self.sentences.append(f"The analysis used icon_stats {version} [{len(self.references)}].")

    def _cite(self, key: str) -> str:
        if key not in self._cited:
            self._cited.append(key)
        return f"[{self._cited.index(key) + 1}]"

    def _fit(self, fit: IconResults, audit: Audit | None) -> list[str]:
        settings, layers = fit.settings, list(fit.layers.index)
        parts = [f"the {'layer' + 's' * (len(layers) > 1)} {quoted(layers, 8)}"]
        if audit is not None:
            parts = [*parts * has_layers(audit), f"the model's {audit.scale}"]
        units = f" from {fit.n_units:,} units ({settings['cluster']})" * bool(settings["cluster"])
        sentences = [
            f"We split the variance of {' and of '.join(parts)} among "
            f"{count(len(fit.concepts), 'concept')} ({quoted(fit.concepts.index, 12)}) by ICON "
            f"decomposition {self._cite('icon')}, on {count(fit.nobs, 'row')}{units}"
            + f"; {left_out(fit)}" * bool(fit.n_dropped)
            + "."
        ]
        splines = fit.concepts.index[fit.concepts["type"] == "spline"]
        options = {
            "Shares were corrected for chance": settings["adjust"],
            f"{quoted(splines, 12)} entered as splines": len(splines),
            f"{quoted(settings.get('given') or ())} were credited first": settings.get("given"),
            "Concepts were selected backwards in each layer": settings.get("select"),
            f"The layers' columns were {_SCALED[settings['scale']]}": True,
            "Rows carried sampling weights": settings.get("weights"),
            f"Missing concepts were imputed {fit.n_imputations} times": fit.n_imputations,
            "Any gaps were filled by regression": settings.get("missing") == "impute",
        }
        sentences += [f"{text}." for text, used in options.items() if used]
        if hasattr(fit, "direct"):
            sentences.append(
                "A concept's direct share is the variance that it accounts for in a joint "
                "regression on all the concepts."
            )
        return sentences

    def _inference(self, fit: IconResults, alpha: float) -> list[str]:
        units, sentences = "whole units" if fit.settings["cluster"] else "rows", []
        if groups := fit.settings.get("boot_groups"):
            units = f"{groups} random groups of {units}"
        if fit.n_boot:
            sentences.append(
                f"The {confidence(alpha)} intervals of the shares come from {fit.n_boot:,} "
                f"bootstrap resamples of {units}."
            )
        if fit.n_perm:
            sentences.append(
                f"Unique shares were tested with {fit.n_perm:,} rearrangements of residuals, "
                f"and corrected by Holm's method {self._cite('holm')} within each layer."
            )
        return sentences

    def _test(self, test: OodResults | PartialR2Results) -> str:
        if isinstance(test, PartialR2Results):
            text = (
                f"A partial R² test {self._cite('icon')} asked whether the prediction varies with "
                f"each concept at a fixed {test.outcome}"
                + " and fixed other concepts" * test.joint
                + ", and was confirmed by a test that allows unequal variances" * test.robust
            )
        elif test.reweight:
            text = (
                f"For each concept we compared the {test.metric} with that under bounded "
                f"calibration weights {self._cite('weights')} that remove its correlation with "
                f"{test.outcome}"
            )
        else:
            text = (
                f"For each concept we compared the {test.metric} in a sample where it is "
                f"uncorrelated with {test.outcome} and in a matched control {self._cite('icon')}"
            )
        corrections = {None: "no correction", "holm": "Holm's correction"}
        correction = corrections.get(test.correction, f"the {test.correction} correction")
        cited = f" {self._cite('holm')}" if test.correction == "holm" else ""
        return f"{text} (level {test.alpha:g}, with {correction}{cited} across concepts)."

    def _verdicts(self, audit: Audit) -> list[str]:
        table, cluster = audit.to_frame(), audit.fit.settings["cluster"]
        if table["size"].isna().all():
            return ["Each concept's verdict came from the two tests below."]
        what = audit.outcome if audit.scale == "score" else f"the model's {audit.scale}"
        is_fixed = not audit.prognostic and audit.scale != "score"
        outcome = "all labels" if audit.labels else audit.outcome
        sentences = [
            f"We regressed {what} on {f'{outcome}, ' * is_fixed}the concepts "
            f"({quoted(table['concept'].unique(), 12)}) and their significant products"
            + f", with standard errors that count each {cluster!r} once" * bool(cluster)
            + ".",
            "A concept's size is the variance of its part of the fit, less chance, as a fraction "
            f"of the variance of {what}" + f" at fixed {outcome}" * is_fixed + ".",
            f"It was a concern if it was significant (level {audit.alpha:g}, shared among tests "
            "of shifts, levels, products and spread, with Bonferroni's correction for all "
            f"concepts{' and labels' * bool(audit.labels)}) and had a size of "
            f"{percent(audit.margin)} or more, shifted one level by 0.5 standard deviations, or "
            f"made performance uneven; it was clear only if the upper {confidence(audit.alpha)} "
            "limit of its size lay below that margin.",
        ]
        if audit.allowed:
            sentences.append(f"The model was allowed to use {quoted(audit.allowed, 12)}.")
        harm = (
            f"Harm is the change in the {audit.metric} when each row's fitted part of a concept is "
            "replaced by that for another row's value."
        )
        return sentences + [harm] * (audit.scale != "score")


def left_out(fit: IconResults) -> str:
    """The rows that a fit did not use, by cause."""
    causes = {
        "had no match in the other input": fit.n_unmatched,
        "had missing values": fit.n_incomplete,
    }
    counts = {cause: number or 0 for cause, number in causes.items()}
    rest = "were left out" if fit.n_unmatched is None else "had no weight"
    counts[rest] = fit.n_dropped - sum(counts.values())
    return " and ".join(f"{number:,} more {cause}" for cause, number in counts.items() if number)
