# shellcheck shell=bash
# Source this from bash to get an R and a Python that work together. They are set up under
# .renv/ on first use. It returns 3 where there is no way to get an R.

icon_r_environment() {
    local root home conda="" tool python wanted
    root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
    home="$root/.renv"
    local packages=(arrow bit64 generics ggplot2 haven knitr lintr Matrix mice nnet pROC reticulate
        rmarkdown roxygen2 survival testthat tibble vegan withr)

    for tool in micromamba mamba conda; do
        if command -v "$tool" >/dev/null; then
            conda=$tool
            break
        fi
    done
    mkdir -p "$home/library"

    if [ -n "$conda" ]; then
        # R and Python come from one environment, since they must share libstdc++ and libcrypto.
        local specs action=create
        read -ra specs <<<"python=3.11 pip r-base=4.5 r-reticulate>=1.41 pandoc $(
            printf 'r-%s ' "${packages[@]}" | tr '[:upper:]' '[:lower:]'
        )"
        if [ "$(cat "$home/conda.done" 2>/dev/null)" != "${specs[*]}" ]; then
            echo "Setting up $home/conda with $conda"
            if [ -f "$home/conda.done" ]; then
                action=install
            else
                rm -rf "$home/conda" "$home/venv"
            fi
            # If this fails, the next run starts afresh.
            rm -f "$home/conda.done"
            "$conda" "$action" --yes --quiet --prefix "$home/conda" --override-channels \
                --channel conda-forge "${specs[@]}" >/dev/null || return 1
            echo "${specs[*]}" >"$home/conda.done"
        fi
        export PATH="$home/conda/bin:$PATH"
        python="$home/conda/bin/python"
    else
        command -v Rscript >/dev/null || return 3
        Rscript -e '
            absent <- Filter(function(name) !nzchar(system.file(package = name)), commandArgs(TRUE))
            if (length(absent)) stop("The R on the PATH lacks ", toString(absent), ".")
            if (packageVersion("reticulate") < "1.41") stop("reticulate must be 1.41 or later.")
            if (!rmarkdown::pandoc_available()) stop("The vignette needs pandoc.")
        ' "${packages[@]}" || return 3
        python=${PYTHON:-python3}
    fi

    # pip skips compiling, so Python must be free to cache the modules that it does import.
    unset R_HOME PYTHONDONTWRITEBYTECODE
    R_HOME=$(R RHOME) || return 1
    export R_HOME RPY2_CFFI_MODE=ABI RETICULATE_PYTHON="$home/venv/bin/python"
    export R_LIBS="$home/library${R_LIBS:+:$R_LIBS}"

    wanted="$python $(cksum <"$root/pyproject.toml")"
    if [ "$(cat "$home/venv/done" 2>/dev/null)" != "$wanted" ]; then
        echo "Installing icon_stats into $home/venv"
        [ -x "$RETICULATE_PYTHON" ] || "$python" -m venv "$home/venv" || return 1
        "$RETICULATE_PYTHON" -m pip install --quiet --no-compile --editable "${root}[r]" pytest ||
            return 1
        echo "$wanted" >"$home/venv/done"
    fi
    export PATH="$home/venv/bin:$PATH"
}

icon_r_environment
