"""R's own functions as an independent check of the numbers."""

import numpy as np
import pytest

from icon_stats import IconWarning, rbridge


@pytest.fixture(scope="module")
def vegan(r):
    r("data(mite, mite.env, dune, dune.env, package = 'vegan')")
    r("hellinger <- vegan::decostand(mite, 'hellinger')")
    return r


def test_mite_agrees_with_rda(vegan):
    result = rbridge.fit(vegan("hellinger"), vegan("mite.env"))
    rda = vegan("vegan::RsquareAdj(vegan::rda(hellinger ~ ., mite.env, scale = TRUE))")
    found = [result.rsquared["layer"], result.rsquared_adj["layer"]]
    assert found == pytest.approx([part[0] for part in rda], abs=1e-10)
    assert found == pytest.approx([0.414304957, 0.303224863], abs=1e-9)


def test_mite_s_unique_and_marginal_shares_are_rda_s(vegan):
    result = rbridge.fit(vegan("hellinger"), vegan("mite.env"), adjust=False)
    share = vegan("""
        function(terms) {
          model <- vegan::rda(reformulate(terms, "hellinger"), mite.env, scale = TRUE)
          model$CCA$tot.chi / model$tot.chi
        }
    """)
    names = list(result.importance.index)
    for name in names:
        without = share(" + ".join(other for other in names if other != name))[0]
        assert result.unique.loc[name, "layer"] == pytest.approx(share(".")[0] - without, abs=1e-10)
        assert result.marginal.loc[name, "layer"] == pytest.approx(share(name)[0], abs=1e-10)


def test_dune_s_aliased_design_agrees_with_rda(vegan):
    with pytest.warns(IconWarning, match="Manure"):
        result = rbridge.fit(vegan("dune"), vegan("dune.env"))
    vegan("model <- suppressMessages(vegan::rda(dune ~ ., dune.env, scale = TRUE))")
    rsquared, adjusted = (part[0] for part in vegan("vegan::RsquareAdj(model)"))
    assert result.rsquared["layer"] == pytest.approx(rsquared, abs=1e-10)
    assert result.rsquared["layer"] == pytest.approx(0.70491001, abs=1e-8)
    assert result.rsquared_adj["layer"] == pytest.approx(adjusted, abs=1e-10)
    rank = 19 * (1 - (1 - result.rsquared["layer"]) / (1 - result.rsquared_adj["layer"]))
    assert rank == pytest.approx(12)
    assert vegan("model$CCA$qrank")[0] == 12


@pytest.fixture(scope="module")
def cohort(r):
    """Three correlated causes, all strong, so that none is sent to the back as a stand-in."""
    r("""
        set.seed(1)
        people <- data.frame(site = factor(sample(letters[1:4], 400, TRUE)))
        people$age <- rnorm(400, as.integer(people$site))
        people$sex <- rbinom(400, 1, plogis(people$age - 2.5)) == 1
        people$y <- with(people, age + 2 * (site == "b") + 1.5 * sex + rnorm(400))
        people$other <- people$y + rnorm(400)
        total <- sum(scale(people$y, scale = FALSE)^2)
    """)
    return r("people")


def test_raw_shares_are_anova_s_sequential_sums_of_squares(r, cohort):
    result = rbridge.fit(r("people$y"), cohort, formula=r("~ sex + site + age"), adjust=False)
    # With one column, the concepts enter in falling order of their R-squared alone.
    expected = rbridge.from_r(
        r("""
            alone <- sapply(c("sex", "site", "age"), function(term) {
              summary(lm(reformulate(term, "y"), people))$r.squared
            })
            table <- anova(lm(reformulate(names(sort(-alone)), "y"), people))
            setNames(table[["Sum Sq"]] / total, rownames(table))
        """)
    )
    found = result.importance_raw["layer"]
    np.testing.assert_allclose(found, expected[found.index], rtol=0, atol=1e-10)
    assert result.unexplained["layer"] == pytest.approx(expected["Residuals"], abs=1e-10)


def test_unique_shares_are_drop1_s_sums_of_squares(r, cohort):
    result = rbridge.fit(r("people$y"), cohort, formula=r("~ sex + site + age"), adjust=False)
    expected = r("drop1(lm(y ~ sex + site + age, people))[-1, 'Sum of Sq'] / total")
    np.testing.assert_allclose(result.unique["layer"], expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("outcome", ["age", "site"])
def test_the_partial_f_test_is_anova_s(r, cohort, outcome):
    concepts = [name for name in ("age", "site", "sex") if name != outcome]
    test = rbridge.partial_r2_test(
        cohort,
        outcome=outcome,
        prediction=r("c('y', 'other')"),
        concepts=concepts,
        joint=False,
        curved=False,
    )
    rows = test.to_frame()
    assert len(rows) == 4
    for row in rows.itertuples():
        base = f"{row.fold} ~ {outcome}"
        table = rbridge.from_r(r(f"anova(lm({base}, people), lm({base} + {row.concept}, people))"))
        last = table.iloc[1]
        assert (row.df_num, row.df_den) == (last["Df"], last["Res.Df"])
        assert row.statistic == pytest.approx(last["F"], rel=1e-10)
        assert row.pvalue == pytest.approx(last["Pr(>F)"], rel=1e-8, abs=0)
        assert row.partial_r2 == pytest.approx(last["Sum of Sq"] / table["RSS"].iloc[0], rel=1e-10)
