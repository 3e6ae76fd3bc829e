import base64
import functools
import html
import json
import os
import re
import shutil
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import icon_stats
from icon_stats import IconError

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")

MARKUP = "<img src=/leak onerror=\"document.title='ran'\"></td>{{ 7*7 }} & $x$ é 年齢"
LONG = "a_name_without_any_space_" * 6

# Loads the report in frames of a desktop's and a phone's width, and writes down what it finds.
HARNESS = """<!DOCTYPE html><body onload="look()">
<iframe src="report.html" width="1000"></iframe><iframe src="unguarded.html" width="375"></iframe>
<pre id="seen"></pre><script>
function look() {
  seen.textContent = JSON.stringify([frames[0], frames[1]].map(({document: page, performance}) => ({
    title: page.title,
    text: page.body.innerText,
    headings: [...page.querySelectorAll("h2")].map(h => h.textContent),
    images: [...page.images].map(image => image.naturalWidth),
    requests: performance.getEntriesByType("resource").map(entry => entry.name),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    scrolling: [...page.querySelectorAll(".table")].some(t => t.scrollWidth > t.clientWidth),
    deadLinks: [...page.links].filter(a => !page.getElementById(a.hash.slice(1))).length,
  })));
}
</script>"""


def installed(*names):
    for name in names:
        if path := shutil.which(name):
            return path
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on the PATH")


def chromium(folder, *arguments):
    command = [installed("chromium", "chromium-browser", "google-chrome"), "--headless"]
    command += ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    command += ["--disable-background-networking", "--disable-component-update"]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command += [f"--user-data-dir={folder / 'profile'}", *arguments]
    return subprocess.run(command, capture_output=True, check=True, timeout=300).stdout.decode()


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """A report with every section, and markup in every string that a user can give."""
    rng = np.random.default_rng(0)
    outcome, shortcut, layer = (f"{role} {MARKUP}" for role in ("age", "site", "layer"))
    age, noise = rng.normal(size=(2, 1500))
    site = 0.5 * age + rng.normal(size=1500)
    concepts = pd.DataFrame({outcome: age, shortcut: site, LONG: rng.normal(size=1500)})
    guess = 0.4 * age + 0.4 * site + 0.3 * noise
    inputs = ({"first": site + noise, layer: guess}, concepts, outcome)
    result = icon_stats.fit(*inputs, n_boot=20, n_perm=99, seed=271828)
    data = concepts.assign(**{MARKUP: guess})
    roles = {"outcome": outcome, "prediction": MARKUP, "concepts": [shortcut, LONG]}
    path = result.report(
        tmp_path_factory.mktemp("full") / "report.html",
        title=f"</title>{MARKUP}",
        description=f"<script>document.title='ran'</script>{MARKUP}",
        categories={MARKUP: [shortcut]},
        comparison=icon_stats.compare(*inputs, methods=["icon", "marginal_r2"], seed=0),
        checks=[
            icon_stats.validate(result, data, prediction=MARKUP, seed=0),
            icon_stats.partial_r2_test(data, **roles),
        ],
        associations=icon_stats.inspect_table(concepts),
    )
    return result, path


def test_a_browser_shows_it_whole_and_fetches_nothing(full):
    result, path = full
    folder = path.parent
    # Without its security policy, the page would act on any markup that was not escaped.
    page, policies = re.subn("<meta http-equiv[^>]*>", "", path.read_text("utf-8"))
    assert policies == 1
    (folder / "unguarded.html").write_text(page, "utf-8")
    (folder / "harness.html").write_text(HARNESS)
    served = set()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            served.add(getattr(self, "path", "/harness.html"))

    with ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=folder)
    ) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        try:
            dom = chromium(
                folder, "--dump-dom", f"http://127.0.0.1:{site.server_port}/harness.html"
            )
        finally:
            site.shutdown()
    assert served - {"/favicon.ico"} == {"/harness.html", "/report.html", "/unguarded.html"}
    desktop, phone = json.loads(html.unescape(re.search('"seen">(.*?)</pre>', dom, re.S)[1]))
    for seen in (desktop, phone):
        assert seen["title"] == f"</title>{MARKUP}"
        assert (seen["requests"], seen["overflow"], seen["deadLinks"]) == ([], 0, 0)
        assert len(seen["images"]) == 5
        assert min(seen["images"]) > 100
    assert not desktop["scrolling"]
    assert [heading.split()[0] for heading in desktop["headings"]] == [
        *("Findings", "Figures", "Tables", "Other", "Validation"),
        *("Warnings", "Limits", "Settings", "Appendix:", "Methods,"),
    ]
    shares = [f"{share:.4f}" for share in result.importance.to_numpy().ravel()]
    assert result.notes
    for text in [*shares, *result.notes, *result.settings["versions"].values(), "271828"]:
        assert text in desktop["text"]


def test_it_prints_within_the_margins(full):
    _, path = full
    pdf, reader = path.with_suffix(".pdf"), installed("pdftotext")
    chromium(path.parent, f"--print-to-pdf={pdf}", "--no-pdf-header-footer", path.as_uri())
    boxes = subprocess.run([reader, "-bbox", pdf, "-"], capture_output=True, check=True).stdout
    pages = boxes.decode().split("<page ")[1:]
    assert ">Findings<" in pages[0]
    assert ">Appendix:<" in "".join(pages[1:])
    for page in pages:
        width = float(re.search(r'width="([\d.]+)"', page)[1])
        words = np.array(re.findall(r'xMin="([\d.]+)".*xMax="([\d.]+)"', page), dtype=float)
        assert len(words) > 20
        assert words.min() > 40
        assert words.max() < width - 40


def test_figures_are_embedded_and_their_text_is_text(full):
    page = full[1].read_text("utf-8")
    assert all(
        link.startswith(("#", "data:")) for link in re.findall('(?:src|href)="([^"]*)', page)
    )
    assert not re.search("<script|@import|url\\(|<img src=/leak", page)
    for source in re.findall('base64,([^"]*)', page):
        drawing = ElementTree.fromstring(base64.b64decode(source))
        assert "<img" in "".join(drawing.itertext())
        assert not any(element.tag.endswith(("img", "script")) for element in drawing.iter())


def test_a_saved_result_gives_the_same_page_in_any_plot_style(make_fit, tmp_path):
    result = make_fit(3, 2)
    result.save(tmp_path / "fit.icon")
    page = result.report(tmp_path / "first.html").read_text("utf-8")
    with plt.style.context(["dark_background", {"text.usetex": True}]):
        again = icon_stats.load(tmp_path / "fit.icon").report(str(tmp_path / "again.html"))
    assert again.read_text("utf-8") == page
    assert "No intervals or p-values were computed" in page
    assert 'id="baselines"' not in page
    assert 'id="validation"' not in page
    assert plt.get_fignums() == []


def test_latex_output_escapes_names(full):
    latex = full[0].summary().as_latex()
    assert r"\{\{ 7{*}7 \}\} \& \$x\$" in latex
    assert "$x$" not in latex


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": "layer 1"}, "Did you mean 'layer1'"),
        ({"alpha": 95}, "alpha must be"),
        ({"alpha": "5%"}, "alpha must be"),
        ({"checks": ["ood"]}, "checks must be"),
        ({"comparison": "probe"}, "comparison must be"),
        ({"categories": {"a": ["nothing"]}}, "no concept 'nothing'"),
        ({"associations": "concepts.csv"}, "inspect_table"),
    ],
)
def test_a_refusal_leaves_the_earlier_report_whole(make_fit, tmp_path, options, message):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    with pytest.raises(IconError, match=message):
        make_fit(3, 2).report(path, **options)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("name", "message"), [("report.pdf", "end the name"), ("absent/report.html", "Cannot write")]
)
def test_a_bad_path_is_named(make_fit, tmp_path, name, message):
    with pytest.raises(IconError, match=message):
        make_fit(3, 2).report(tmp_path / name)
