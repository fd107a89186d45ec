"""What the `drl` command prints."""

import io
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import small

import drlcli
from drlcli.cli.main import COMMANDS, main
from drlcli.config.catalogue import options
from drlcli.runs.folder import flattened

ALGORITHMS = sorted(set(options("algo")) - {"own"})


@pytest.fixture
def printed(capsys):
    def run(*arguments):
        assert main(arguments) == 0
        return capsys.readouterr().out

    return run


def test_help_names_every_command_and_each_has_its_own(printed):
    assert printed() == printed("--help")
    for name in COMMANDS:
        assert f"\n  {name} " in printed("--help")
        assert printed(name, "--help").startswith(f"usage: drl {name}")
    assert printed("--version") == f"drl {drlcli.__version__}\n"


def test_the_quick_commands_do_not_import_torch():
    script = (
        "import sys; from drlcli.cli.main import main\n"
        "main(['--help']); main(['list']); main(['resume', '--help'])\n"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.parametrize(("typed", "hint"), [("trian", "train?"), ("algo=ppo", "train algo=ppo")])
def test_an_unknown_command(typed, hint, capsys):
    assert main([typed]) == 2
    assert hint in capsys.readouterr().err


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_help_describes_each_setting_with_its_value(algo, printed):
    shown = printed("train", "algo.lr=0.25", "--help", f"algo={algo}")
    settings = yaml.safe_load(printed("train", f"algo={algo}", "--cfg", "job"))
    for key in flattened(settings):
        assert re.search(rf"^  {re.escape(key)}=\S+  +\S", shown, re.MULTILINE), key
    assert "algo.lr=0.25" in shown


def test_cfg_prints_resolved_settings_and_makes_nothing(printed):
    shown = yaml.safe_load(printed("train", "algo.lr=1e-4", "--cfg", "job", "total_steps=1e3"))
    assert (shown["algo"]["alpha"], shown["total_steps"]) == (1e-4, 1000)
    assert "launcher" in yaml.safe_load(printed("train", "--cfg", "hydra"))["hydra"]
    assert not any(Path().iterdir())


def test_list_shows_what_there_is(printed):
    shown = printed("list")
    for name in (*ALGORITHMS, "CartPole", "Pendulum", "wide"):
        assert re.search(rf"^  {name}  +\S", shown, re.MULTILINE), name
    for algo, _, env in (name.rpartition("_") for name in options("preset")):
        assert re.search(rf"^  {algo} .*\b{env}\b", shown.partition("Presets")[2], re.MULTILINE)


def test_a_run_in_a_log_and_the_commands_that_it_suggests(capsys):
    assert main(["train", *small("ppo", "preset=plain", "hydra.run.dir=my run")]) == 0
    summary, progress = capsys.readouterr()
    first, *lines = progress.splitlines()
    assert first == "ppo on CartPole-v1, preset ppo_plain, seed 0 (cpu, eager, fp32) -> 'my run'"
    assert len(lines) > 1
    assert "\x1b" not in progress
    assert re.fullmatch(r"256/256 steps  return [\d.]+  eval .* steps/s  0:00:00 left", lines[-1])
    assert re.search(r"Score: [\d.]+ ± [\d.]+ over 2 greedy episodes", summary)
    board, *others = (
        shlex.split(line)[1:] for line in summary.partition("Next:\n")[2].splitlines()
    )
    assert board == ["board", "my run"]
    assert [main(command) for command in others] == [0, 0]
    assert "Trained for 512 steps" in capsys.readouterr().out


def test_a_terminal_gets_a_bar(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

        encoding = "utf-8"

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    assert main(["train", *small("ppo")]) == 0
    assert re.search(r"━.*256/256 steps  return .*steps/s .* left", terminal.getvalue())
