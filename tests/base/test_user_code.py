"""The user's files are imported as their own script would import them, and leave no trace."""

import builtins
import sys
from contextlib import closing
from pathlib import Path

import gymnasium
import pytest
import support
from projects import game, write

from drlcli import UserError
from drlcli.base import user_code
from drlcli.base.processes import Worker


def score(env, *more):
    return support.train("ppo", "total_steps=32", f"env={env}", *more).eval_return


@pytest.mark.parametrize("text", [game(), game(top="", in_step="import config")])
def test_each_project_has_its_own_neighbours(text):
    write({"config.py": "PAY = 99", "a/config.py": "PAY = 1", "b/config.py": "PAY = 2"})
    write({"a/env.py": text, "b/env.py": text})
    assert [score(f"{name}/env.py:Game") for name in "aba"] == [1, 2, 1]


def test_two_projects_in_one_run_keep_their_neighbours():
    reads = "def pay():\n    import config\n    from config import PAY\n    return config.PAY + PAY"
    write({"a/config.py": "PAY = 1", "b/config.py": "PAY = 2", "a/x.py": reads, "b/x.py": reads})
    with user_code.afresh():
        first, second = user_code.load("a/x.py:pay"), user_code.load("b/x.py:pay")
        assert (second(), first()) == (4, 2)


def test_a_neighbour_wins_over_a_library_and_does_not_replace_it(monkeypatch):
    uses = "import yaml, onnx\ndef pay():\n    return yaml.PAY + onnx.PAY + added_later"
    write({"yaml.py": "PAY = 1", "onnx.py": "PAY = 2", "x.py": uses})
    with user_code.afresh():
        pay = user_code.load("x.py:pay")
        monkeypatch.setattr(builtins, "added_later", 4, raising=False)
        assert pay() == 7
        assert not hasattr(sys.modules["yaml"], "PAY")
        assert not hasattr(sys.modules.get("onnx"), "PAY")


def test_neighbours_with_the_standard_librarys_names_break_nothing():
    write({f"a/{name}.py": "raise RuntimeError" for name in ("signal", "select")})
    write({"a/wave.py": "PAY = 3"})
    write({"a/random.py": game("wave.PAY + random.randrange(1)", "import random, signal, wave")})
    assert score("a/random.py:Game", "env.workers=1") == 3


@pytest.mark.parametrize("env", ["lib/shop/envs/store.py:Game", "shop:Shop-v0"])
@pytest.mark.parametrize("pay", [2, 3])
def test_a_package_by_its_file_or_by_its_id(env, pay):
    registers = "import gymnasium\ngymnasium.register('Shop-v0', 'shop.envs.store:Game')"
    write({"lib/shop/__init__.py": registers, "lib/shop/prices.py": f"PAY = {pay}"})
    write({"lib/shop/envs/store.py": game("PAY", "from ..prices import PAY")})
    assert score(env, f"env.import_path={Path('lib').absolute()}") == pay
    assert "Shop-v0" not in gymnasium.registry


def test_a_file_can_import_from_the_working_folder():
    write({"common.py": "PAY = 4", "sim/env.py": game("common.PAY", "import common")})
    assert score("sim/env.py:Game") == 4


def test_the_interpreter_is_left_as_it_was():
    top = "import sys, argparse; argparse.ArgumentParser().parse_args()\n"
    top += "sys.path.insert(0, 'lib'); import config"
    write({"env.py": game(top=top), "lib/config.py": "PAY = 5"})
    score("CartPole")
    before = sys.path.copy(), sys.argv.copy(), sys.meta_path.copy(), user_code.own_modules()
    assert score("env.py:Game") == 5
    assert (sys.path, sys.argv, sys.meta_path) == before[:3]
    assert set(user_code.own_modules()) == set(before[3])


def test_an_exit_at_import_is_a_failure():
    write({"env.py": "import sys\nsys.exit(0)"})
    with pytest.raises(UserError, match=r"env.py called sys.exit\(0\).*__main__"):
        score("env.py:Game")


def test_each_run_starts_anew_and_sees_edits():
    counting = game("config.PAY + len(config.IMPORTS)", "import config; config.IMPORTS += [1]")
    write({"env.py": counting, "config.py": "PAY, IMPORTS = 1, []"})
    assert [score("env.py:Game"), score("env.py:Game")] == [2, 2]
    write({"config.py": "PAY, IMPORTS = 2, []"})
    assert score("env.py:Game") == 3


def test_a_worker_imports_afresh_what_its_parent_read():
    reader = "import config\nclass Reader:\n    def pay(self):\n        return config.PAY"
    write({"a/x.py": reader, "a/config.py": "PAY = 1"})
    with user_code.afresh():
        build = user_code.load("a/x.py:Reader")
        files = {Path(each.__file__).name for each in user_code.own_modules()}
        assert {"x.py", "config.py"} <= files and not {"user_code.py", "os.py"} & files
        sys.modules["config"].PAY = 7
        write({"a/config.py": "PAY = 2"})
        Path("a/x.py").unlink()
        with closing(Worker("A worker", build)) as worker:
            worker.send("pay")
            assert worker.receive() == 1
