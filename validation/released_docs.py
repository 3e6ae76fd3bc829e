"""Run the Python blocks in the docs of a release, unchanged, against today's package.

    python -m validation.released_docs [--commit 50aea5c] [PAGE ...]

It needs the git history, and exits with status 1 if a page fails.
"""

import argparse
import contextlib
import io
import subprocess
import tempfile
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path

import matplotlib.pyplot as plt

import icon_stats
from docs.hooks.pages import BLOCK, run_page

ROOT = Path(__file__).parents[1]


def released_pages(commit: str) -> Iterator[tuple[str, str]]:
    """The name and the text of each page that has Python code."""

    def git(*words: str) -> str:
        return subprocess.check_output(["git", "-C", str(ROOT), *words], encoding="utf-8")

    for name in git("ls-tree", "-r", "--name-only", commit, "README.md", "docs").splitlines():
        if name.endswith(".md") and BLOCK.search(text := git("show", f"{commit}:{name}")):
            yield name, text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pages", nargs="*", help="Such as docs/audit.md. By default all.")
    parser.add_argument("--commit", default="50aea5c")
    options = parser.parse_args()
    plt.switch_backend("agg")
    warnings.simplefilter("ignore", icon_stats.IconWarning)
    failed = 0
    for name, text in released_pages(options.commit):
        if options.pages and name not in options.pages:
            continue
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            try:
                with contextlib.redirect_stdout(io.StringIO()):
                    run_page(text, name)
                print(f"ran     {name}", flush=True)
            except Exception:
                failed += 1
                print(f"FAILED  {name}\n{traceback.format_exc(limit=-3)}", flush=True)
        plt.close("all")
    raise SystemExit(int(failed > 0))


if __name__ == "__main__":
    main()
