import os
import shlex
import signal
import sys

import pytest

import ropecore
from ropecore import RopeLayout, RotarySpec
from ropecore_tools.cli import COMMANDS, _parser
from ropecore_tools.cli.output import ranges, table

HOSTILE = "a\x1b[31m\x9b2J\r\n\u202e\ud800$x^$[bold]"


def test_version(cli):
    assert cli("--version") == (0, f"ropecore {ropecore.__version__}\n", "")


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_has_examples_that_parse(cli, command):
    result = cli(*command, "--help")
    examples = result.out.split("examples:\n")[1].split("\n\n")[0].splitlines()
    assert result.status == 0 and len(examples) >= 2
    for example in examples:
        program, *arguments = shlex.split(example.rpartition("| ")[2])
        assert program == "ropecore"
        assert callable(_parser().parse_args(arguments).run)


def test_no_arguments_show_the_commands(cli):
    assert cli() == cli("--help")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["inspct"], "invalid choice"),
        (["inspect"], "required: MODEL"),
        (["inspect", "absent.json"], "absent.json: no such file"),
        (["inspect", {"model_type": "nobody"}], "pass --architecture ARCH"),
        (["diff", {"model_type": "qwen2"}, {"model_type": "nobody"}], "--architecture-b ARCH"),
        (["inspect", {}, "--rope-scaling", "{'factor': 2}"], "wrong kind of quote"),
        (["inspect", {}, "--rope-scaling", "[2]"], "must hold an object"),
        (["inspect", {}, "--rope-scaling", ""], "is empty"),
        (["inspect", {"model_type": "qwen2"}, "--fixed-length", "0"], "fixed_length is 0"),
    ],
)
def test_errors_are_one_line(cli, arguments, words):
    assert words in cli(*arguments).error


def test_an_unexpected_error_is_not_taken_for_a_difference(cli, text_model, monkeypatch):
    monkeypatch.setattr("ropecore_tools.cli.diff.compare_layers", lambda a, b: 1 / 0)
    short = cli("diff", text_model, text_model)
    assert short.status == 2 and "ZeroDivisionError" in short.err and "Traceback" not in short.err
    long = cli("diff", text_model, text_model, "--traceback")
    assert long.status == 2 and "Traceback" in long.err


def test_warnings_and_a_plugins_prints_stay_out_of_the_json(cli, serve):
    def chatty(config):
        print("hello")
        config.warn("head_dim", "is slow.")
        return ropecore.rotary_spec(config)

    config = serve(chatty) | {"head_dim": 4}
    result = cli("inspect", config, "--json")
    assert result.json["specs"]["default"]["inv_freq"] == [1, 0.01]
    assert result.err.startswith("hello\nropecore: warning: ") and "is slow" in result.err


def test_config_text_never_reaches_the_terminal_raw(cli, serve):
    def named(config):
        name = config.with_defaults(note=HOSTILE).string("note")
        return RopeLayout({name: RotarySpec(head_dim=2, inv_freq=[1]), "other": None}, ["other"])

    def refusing(config):
        raise ropecore.ConfigError(HOSTILE)

    config = serve(named)
    results = [
        cli("inspect", config),
        cli("inspect", config, "--json", "--provenance"),
        cli("diff", config, config | {"note": "plain"}),
        cli("inspect", {"model_type": HOSTILE}),
        cli("inspect", {"model_type": "qwen2", "rope_scaling": {HOSTILE: 1}}),
        cli("inspect", serve(refusing)),
        cli("inspect", serve(refusing), "--traceback"),
        cli("inspect", config, HOSTILE),
    ]
    for result in results:
        text = result.out + result.err
        assert "[bold]" in text
        assert text.replace("\n", "").isprintable()
    assert r"spec a\x1b[31m\x9b2J\r\n\u202e\ud800$x^$[bold]" in results[0].rows
    assert list(results[1].json["specs"]) == [HOSTILE]


def test_a_terminal_without_unicode_gets_escapes(process, tmp_path):
    (tmp_path / "é.json").write_text('{"model_type": "qwen2"}')
    child = process("diff", "é.json", "é.json", env={"PYTHONIOENCODING": "ascii"})
    out, err = child.communicate()
    assert (child.returncode, err) == (0, b"") and out.startswith(rb"A: \xe9.json")


@pytest.mark.parametrize("arguments", [["inspect", "config.json"], ["--help"]], ids=str)
def test_a_closed_pipe_ends_quietly(process, tmp_path, arguments):
    (tmp_path / "config.json").write_text('{"model_type": "qwen2"}')
    reader, writer = os.pipe()
    os.close(reader)
    child = process(*arguments, stdout=writer, env={"PYTHONUNBUFFERED": ""})
    os.close(writer)
    assert (child.communicate()[1], child.returncode) == (b"", 141)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_an_error(process):
    with open("/dev/full", "wb") as full:
        child = process("--version", stdout=full, env={"PYTHONUNBUFFERED": ""})
    err = child.communicate()[1]
    assert child.returncode == 2 and err.startswith(b"ropecore: error: cannot write the output")
    assert err.count(b"\n") == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs named pipes and signals")
def test_ctrl_c_ends_quietly(process, tmp_path):
    os.mkfifo(tmp_path / "config.json")
    # A test run in the background ignores the signal, and so would its children.
    child = process(
        "inspect", "config.json", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    with open(tmp_path / "config.json", "wb"):  # Returns once the command has opened it too.
        child.send_signal(signal.SIGINT)
    assert (child.communicate(), child.returncode) == ((b"", b""), 130)


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ([3], "3"),
        ([0, 1, 2, 4, 6, 7], "0-2, 4, 6-7"),
        ([1, 4, 7, 10, 13], "1, 4, ... 13"),
        ([1, 4, 7, 10, 14], "1, 4, 7, 10, 14"),
        ([0, 1, 2, 5, 8, 11, 14], "0-2, 5, ... 14"),
    ],
)
def test_ranges(numbers, text):
    assert ranges(numbers) == text


def test_columns_align_after_escapes_and_wide_characters():
    assert table([("\n", 1), ("全局", 0.5), ("abc", None)]) == ["\\n    1", "全局  0.5", "abc   -"]
