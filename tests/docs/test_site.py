"""What the build adds to the pages."""

import pytest

from docs.hooks.pages import on_page_content, with_output

PAGE = """Before.

```python
import matplotlib.pyplot as plt
print("<b>", 6 * 7)
```

<!-- needs: a download -->
```python
print("never")
```

```python
plt.plot([1, 2])
```

After.
"""


def test_each_example_is_followed_by_its_own_output():
    text, images = with_output(PAGE, "guide/page.md")
    first, skipped, drawn = text.split("```python")[1:]
    assert "&lt;b&gt; 42" in first
    assert "<pre" not in skipped + drawn
    assert drawn.index("(page-1.png)") < drawn.index("After.")
    assert [content[1:4] for content in images.values()] == [b"PNG"]


def test_a_formula_becomes_mathml_and_an_unknown_command_stops_the_build():
    pytest.importorskip("latex2mathml")
    page = on_page_content(r'<p><span class="arithmatex">\(\frac{a}{b} &lt; 1\)</span></p>')
    assert "<mfrac>" in page and "\\" not in page
    with pytest.raises(ValueError, match="fract cannot be rendered"):
        on_page_content(r'<div class="arithmatex">\[\fract{a}{b}\]</div>')
