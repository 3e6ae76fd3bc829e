#!/usr/bin/env bash
# Checks the R package and the rpy2 bridge, setting up what they need under .renv/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
root=$PWD

status=0
# shellcheck source=r-wrapper/tools/env.sh
source r-wrapper/tools/env.sh || status=$?
if [ "$status" = 3 ]; then
    echo "THE R TESTS DID NOT RUN: they need micromamba, mamba or conda, or a suitable R on the" \
        "PATH (see docs/r.md)." >&2
    [ -z "${CI:-}" ]
    exit
elif [ "$status" != 0 ]; then
    echo "THE R TESTS DID NOT RUN: setting up .renv/ failed." >&2
    exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# R CMD check asks its repositories for their index, which this check has no use for.
mkdir -p "$work/repository/src/contrib"
touch "$work/repository/src/contrib/PACKAGES"
echo "options(repos = c(CRAN = 'file://$work/repository'))" >"$work/Rprofile"

echo "== R CMD check"
(
    cd "$work"
    export R_PROFILE_USER="$work/Rprofile"
    R CMD build --no-manual "$root/r-wrapper"
    # Building has just run the vignette.
    R CMD check --no-manual --no-vignettes iconstats_*.tar.gz
) || status=1
if ! grep -qE '^Status: (OK|[0-9]+ NOTEs?)$' "$work/iconstats.Rcheck/00check.log" || [ "$status" != 0 ]
then
    cat "$work"/iconstats.Rcheck/tests/*.fail 2>/dev/null || true
    echo "R CMD check did not pass without errors and warnings." >&2
    exit 1
fi
grep -E '^\[ FAIL' "$work/iconstats.Rcheck/tests/testthat.Rout" | tail -n 1
R CMD INSTALL --library="$root/.renv/library" "$work"/iconstats_*.tar.gz >"$work/install.log" 2>&1 ||
    { cat "$work/install.log"; exit 1; }

echo "== lintr"
Rscript -e '
    options(lintr.linter_file = normalizePath("r-wrapper/.lintr"))
    lints <- list(lintr::lint_package("r-wrapper"), lintr::lint_dir("icon_stats/rbridge"))
    for (found in lints) print(found)
    quit(status = as.integer(any(lengths(lints) > 0)))
'

echo "== pytest"
python -m pytest -q tests/rbridge icon_stats/rbridge
