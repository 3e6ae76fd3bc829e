"""Remake the README's output and picture, which no build can add: python -m docs.hooks.readme"""

import html
import re
from pathlib import Path

from docs.hooks.pages import with_output

README = Path(__file__).parents[2] / "README.md"
PICTURE = README.parent / "docs/images/audit.png"
_SHOWN = re.compile(r"(?<=```text\n).*?(?=```)", re.DOTALL)
_PRINTED = re.compile(r'<pre class="output"><code>(.*?)</code>', re.DOTALL)


def remade(text: str) -> tuple[str, bytes]:
    """The README with what its one example prints today, and the figure that it draws."""
    page, images = with_output(text, README.name)
    (printed,), (picture,) = _PRINTED.findall(page), images.values()
    if len(_SHOWN.findall(text)) != 1:
        raise ValueError("The README needs one text block, for its example's output.")
    return _SHOWN.sub(lambda _: html.unescape(printed) + "\n", text), picture


if __name__ == "__main__":
    text, picture = remade(README.read_text("utf-8"))
    README.write_text(text, "utf-8")
    PICTURE.write_bytes(picture)
