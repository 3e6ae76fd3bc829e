"""A MkDocs hook: each example is followed by what it prints and draws, and formulas are MathML.

Both are made by the build, so they cannot go stale, and a page needs no script and no network.
"""

import contextlib
import html
import io
import re
import tempfile
import textwrap
import warnings
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import PurePosixPath
from typing import Any

import matplotlib.pyplot as plt

import icon_stats

BLOCK = re.compile(r"(<!-- needs: [^>]*-->\s*)?```python\n(.*?)```", re.DOTALL)
_FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
_DPI, _SHOWN_DPI = 160, 105


def run_blocks(text: str, name: str, variables: dict[str, Any]) -> Iterator[re.Match[str]]:
    """Run a page's Python blocks in order, and yield each after it has run.

    One that follows ``<!-- needs: something -->`` is only compiled.
    """
    for block in BLOCK.finditer(text):
        code = compile(block[2], name, "exec")
        for public in re.findall(r"\bicon_stats\.(\w+)", block[2]):
            getattr(icon_stats, public)
        if not block[1]:
            exec(code, variables)
            yield block


def run_page(text: str, name: str) -> dict[str, Any]:
    """The variables that a page's blocks leave."""
    variables: dict[str, Any] = {"__name__": "page"}
    list(run_blocks(text, name, variables))
    return variables


def with_output(text: str, name: str) -> tuple[str, dict[str, bytes]]:
    """A page with its examples' output, and the images that it then refers to, by file name."""
    plt.switch_backend("agg")
    parts, images, done, printed = [], {}, 0, io.StringIO()

    def show(message: object, category: type, *_: object) -> None:
        if issubclass(category, icon_stats.IconWarning):
            print(textwrap.fill(f"IconWarning: {message}", 88, subsequent_indent="    "))

    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(printed),
        warnings.catch_warnings(action="default"),
    ):
        warnings.showwarning = show
        for block in run_blocks(text, name, {"__name__": "page"}):
            parts.append(text[done : block.end()])
            done = block.end()
            if output := printed.getvalue().rstrip():
                parts.append(f'\n\n<pre class="output"><code>{html.escape(output)}</code></pre>')
            printed.seek(printed.truncate(0))
            for figure in map(plt.figure, plt.get_fignums()):
                file, content = f"{PurePosixPath(name).stem}-{len(images) + 1}.png", io.BytesIO()
                figure.savefig(content, format="png", dpi=_DPI)
                images[file], width = content.getvalue(), round(figure.get_figwidth() * _SHOWN_DPI)
                parts.append(f"\n\n![The figure that this code draws]({file}){{ width={width} }}")
            plt.close("all")
    return "".join([*parts, text[done:]]), images


def on_files(files: Any, config: Any) -> Any:
    """Run the pages that ``extra.run_pages`` in mkdocs.yml matches."""
    from mkdocs.structure.files import File

    for page in files.documentation_pages():
        if any(fnmatch(page.src_uri, pattern) for pattern in config.extra["run_pages"]):
            page.content_string, images = with_output(page.content_string, page.src_uri)
            for name, content in images.items():
                place = PurePosixPath(page.src_uri).with_name(name)
                files.append(File.generated(config, str(place), content=content))
    return files


def on_page_content(content: str, **_: Any) -> str:
    """Turn the formulas that the extension arithmatex found into MathML."""
    from latex2mathml.converter import convert

    def formula(found: re.Match[str]) -> str:
        mathml = convert(
            html.unescape(found[2]), display="block" if found[1] == "div" else "inline"
        )
        # The converter passes on a command that it does not know.
        if unknown := re.search(r"\\\w+", mathml):
            raise ValueError(f"{unknown[0]} cannot be rendered, in {found[2]}")
        return f'<{found[1]} class="formula">{mathml}</{found[1]}>'

    return _FORMULA.sub(formula, content)
