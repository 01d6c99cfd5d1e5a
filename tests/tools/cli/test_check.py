import shutil

from ropecore.testing import CheckResult, declare_unproven, write_vectors


def test_a_right_plugin_passes_by_either_name(cli, scaffold):
    scaffold("right", mrope=False)
    for target in ("right", "ropecore-right"):
        result = cli("check", target, "--json")
        assert (result.status, result.json["passed"]) == (0, True)
        assert {"check": "rotations", "status": "passed", "detail": ""} in result.json["checks"]


def test_a_wrong_plugin_fails_with_the_place(cli, scaffold):
    scaffold("wrong", ('pairing="half"', 'pairing="adjacent"'), mrope=False)
    result = cli("check", "wrong")
    [failure] = [row for row in result.rows if row.startswith("FAILED")]
    assert result.status == 1 and failure.startswith("FAILED rotations") and "pairing" in failure
    assert "1 failed" in result.rows[-1]
    assert cli("check", "wrong", "--json").json["passed"] is False


def test_vectors_are_needed_and_may_lie_elsewhere(cli, scaffold, tmp_path):
    shutil.move(scaffold("bare", mrope=False) / "vectors", tmp_path / "elsewhere")
    assert cli("check", "bare").status == 1
    assert cli("check", "bare", "--vectors", "elsewhere").status == 0


def test_gaps_follow_the_results_and_fail_only_if_strict(cli, scaffold):
    scaffold("new", mrope=False)
    lax, strict = cli("check", "new"), cli("check", "new", "--strict")
    assert (lax.status, strict.status) == (0, 1)
    assert lax.rows[-4:] == [
        "Gaps in the vectors:",
        f"{cli('check', 'new', '--json').json['gaps'][0]}",
        "",
        "new: 8 passed, 0 failed, 0 skipped; NOT PROVEN, with 1 gap",
    ]
    assert "FAILED vectors the vectors have gaps" in strict.rows


def test_what_is_declared_unproven_is_shown_and_passes(cli, scaffold):
    path = scaffold("new", mrope=False) / "vectors/samples.json"
    write_vectors(path, declare_unproven("new", everything="Its code is not public."))
    result = cli("check", "new", "--strict")
    assert result.status == 0 and "new: everything: Its code is not public." in result.rows
    assert result.rows[-1].endswith("1 declared as unproven")


def test_an_unknown_target_is_an_error(cli):
    assert "'nobody'" in cli("check", "nobody").error


def test_a_skip_is_no_failure_and_details_may_have_lines(cli, monkeypatch):
    def check_plugin(target, *, vectors, transformers, strict):
        return [CheckResult("one", "skipped", f"transformers={transformers}\nmore")]

    monkeypatch.setattr("ropecore_tools.kit.check_plugin", check_plugin)
    result = cli("check", "name", "--transformers")
    assert result.status == 0
    assert result.out.startswith("skipped  one  transformers=True\n              more\n")
