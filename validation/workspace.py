"""Where a study keeps its networks and writes its results."""

import argparse
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import nn

ROOT = Path(__file__).resolve().parents[1]


def default_cache() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("ICON_STATS_CACHE") or home / "icon-stats")


def make_parser(study: str, description: str | None) -> argparse.ArgumentParser:
    """The options that every study takes."""
    parser = argparse.ArgumentParser(f"python -m validation.{study}", description=description)
    parser.add_argument(
        "--quick", action="store_true", help="a small trial run, which writes only to the cache"
    )
    parser.add_argument(
        "--cache",
        type=Path,
        default=default_cache(),
        help="folder for networks and partial results (default: %(default)s)",
    )
    parser.add_argument(
        "--out", type=Path, help="folder for tables and figures (default: the repository's own)"
    )
    return parser


def find_data(name: str, source: str) -> Path:
    """A public data set's file, or an exit that says where to get it."""
    path = Path(os.environ.get("ICON_STATS_DATA") or ROOT.parent / "shared" / "data") / name
    if not path.exists():
        raise SystemExit(
            f"{path} does not exist. Get it from {source}, and set ICON_STATS_DATA to the "
            f"folder that holds {name} (see docs/validation.md)."
        )
    return path


@dataclass(frozen=True)
class Workspace:
    """A study's three folders. Whatever is in ``cache`` is not computed again."""

    study: str
    cache: Path
    tables: Path
    figures: Path

    @classmethod
    def open(cls, study: str, options: argparse.Namespace) -> "Workspace":
        cache = options.cache / (f"{study}-quick" if options.quick else study)
        out = options.out or (cache / "results" if options.quick else None)
        tables = out or ROOT / "validation" / "results"
        figures = out or ROOT / "docs" / "images"
        for folder in (cache, tables, figures):
            folder.mkdir(parents=True, exist_ok=True)
        return cls(study, cache, tables, figures)

    def file(self, name: str, write: Callable[[Path], object]) -> Path:
        """A cached file. It gets its name only once whole, so an interrupted run resumes."""
        path = self.cache / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            print(f"computing {name}", flush=True)
            partial = path.with_name(f"partial-{path.name}")
            write(partial)
            partial.replace(path)
        return path

    def frame(self, name: str, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """A cached table."""
        return pd.read_parquet(self.file(f"{name}.parquet", lambda to: compute().to_parquet(to)))

    def network(
        self, name: str, blank: nn.Sequential, train: Callable[[], nn.Module]
    ) -> nn.Sequential:
        """``blank`` with its cached weights, in evaluation mode."""
        path = self.file(f"{name}.pt", lambda to: torch.save(train().state_dict(), to))
        blank.load_state_dict(torch.load(path, weights_only=True))
        return blank.eval()

    def write_table(self, name: str, title: str, table: pd.DataFrame) -> None:
        """Print a result, and keep it as CSV."""
        path = self.tables / f"{self.study}-{name}.csv"
        table.to_csv(path, float_format="%.4g")
        print(f"\n{title} ({path})\n{table.to_string(float_format='{:.3f}'.format)}", flush=True)

    def write_figure(self, name: str, figure: Figure) -> None:
        path = self.figures / f"{self.study}-{name}.png"
        figure.savefig(path, dpi=100)
        print(f"wrote {path}", flush=True)
