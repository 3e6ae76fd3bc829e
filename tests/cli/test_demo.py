import html
import re
import subprocess
import sys

import pytest

from icon_stats.cli import main

WITHOUT_TORCH = """
import sys
from icon_stats.cli import main
try:
    main(["demo", "--seed", "11"])
finally:
    assert "torch" not in sys.modules
"""


def test_the_demo_tells_its_story_and_writes_its_report(tmp_path):
    command = [sys.executable, "-W", "error::UserWarning", "-c", WITHOUT_TORCH]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    said = " ".join(done.stdout.split())
    page = html.unescape((tmp_path / "icon-demo.html").read_text("utf-8"))
    for text in (said, page):
        assert "These data are simulated" in text
        assert re.search(r"1 concern.*Concerns\b.{1,20}site\. ", text, re.S)
    assert not re.search(r"Concerns: [^.]*grip_strength", said)
    lines = done.stdout.splitlines()
    assert (len(lines) <= 24, max(map(len, lines)) <= 80, done.stderr) == (True, True, "")
    assert int(re.search(r"a linear probe gives (\d+)% to the harmless", said)[1]) >= 10
    assert 'id="baselines"' in page


@pytest.mark.parametrize("words", [["--out", "absent/demo.html"], ["--seed", "-1"]])
def test_bad_options_are_refused_before_any_work(words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="1"):
        main(["demo", *words])
    printed = capsys.readouterr()
    assert printed.err.startswith("Error: ")
    assert not printed.out
