import pytest

torch = pytest.importorskip("torch")

from validation import workspace  # noqa: E402
from validation.training import keep_best  # noqa: E402


def open_workspace(*arguments):
    options = workspace.make_parser("study", None).parse_args(map(str, arguments))
    return workspace.Workspace.open("study", options)


def test_a_quick_run_stays_in_its_own_cache(tmp_path):
    quick = open_workspace("--quick", "--cache", tmp_path)
    usual = open_workspace("--cache", tmp_path, "--out", tmp_path / "out")
    assert quick.cache in quick.tables.parents
    assert quick.cache in quick.figures.parents
    assert quick.cache != usual.cache


def test_an_interrupted_file_is_computed_again_and_a_whole_one_is_not(tmp_path):
    space = open_workspace("--quick", "--cache", tmp_path)

    def interrupted(path):
        path.write_text("half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        space.file("a/b.txt", interrupted)
    assert space.file("a/b.txt", lambda path: path.write_text("whole")).read_text() == "whole"
    assert space.file("a/b.txt", interrupted).read_text() == "whole"


def test_missing_data_names_the_way_out(tmp_path, monkeypatch):
    monkeypatch.setenv("ICON_STATS_DATA", str(tmp_path))
    with pytest.raises(SystemExit, match="Get it from its publisher, and set ICON_STATS_DATA"):
        workspace.find_data("absent.csv", "its publisher")


def test_training_stops_early_and_keeps_the_best_epoch():
    model = torch.nn.Linear(1, 1, bias=False)

    def epochs():
        for epoch, weight in enumerate([3, 1, 2, 2, 0], 1):
            torch.nn.init.constant_(model.weight, weight)
            yield epoch

    held_out = torch.ones(1, 1), torch.zeros(1, 1)
    assert keep_best(model, epochs(), held_out, torch.nn.L1Loss(), patience=2) == [3, 1, 2, 2]
    assert model.weight.item() == 1
