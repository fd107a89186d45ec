"""From a command line and YAML files to a run's settings. Nothing here trains."""

import json
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from drlcli import UserError
from drlcli.config import command_line, overrides
from drlcli.config.catalogue import options
from drlcli.config.composing import Composer
from drlcli.runs.folder import flattened, read_config, write_config, write_result

GLOBAL = "# @package _global_\n"


def job(*arguments):
    command = command_line.parse(arguments)
    return Composer(command).job(overrides.single(command.words))


def settings(*arguments):
    return flattened(job(*arguments).settings.as_written())


def picked(keys, *arguments):
    found = settings(*arguments)
    return [found[key] for key in keys.split()]


def write(name, text, encoding="utf-8"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode(encoding))
    return name


@pytest.fixture
def mine():
    """An algorithm with a preset, whose values no tuning will change."""
    algo = "defaults: [ppo, _self_]\nalgo: {name: mine, gamma: 0.5, epochs: 3, lr: 0.1}"
    preset = "algo: {gamma: 0.6, alpha: 0.2}\nnet: {hidden: [7]}\nenv: {num_envs: 5}"
    write("conf/algo/mine.yaml", GLOBAL + algo)
    write("conf/preset/mine_Acrobot.yaml", GLOBAL + preset)
    return "--config-dir", "conf", "algo=mine"


def test_a_bare_command_is_ppo_on_cartpole():
    assert (
        settings() == settings("algo=ppo", "env=CartPole") == settings("algo=PPO", "env=cartpole")
    )
    assert picked("algo.name env.id") == ["ppo", "CartPole-v1"]


@pytest.mark.parametrize("algo", sorted(set(options("algo")) - {"own"}))
def test_written_settings_read_back_the_same(algo):
    original = job(f"algo={algo}", "env=Acrobot", "algo.alpha=[1e-5,0,0.5]", "seed=3").settings
    write_config(Path(), original.as_written())
    assert job("config.yaml").settings == original
    assert original.algo.name == algo


@pytest.mark.parametrize("preset", options("preset"))
def test_each_built_in_preset_is_valid_and_found(preset):
    algo, _, env = preset.rpartition("_")
    chosen = f"preset={env}" if env in ("plain", "memory") else f"env={env}"
    assert settings(f"algo={algo}", chosen)["preset"] == preset


def test_memory_has_a_preset_for_environments_that_have_none():
    def preset(*words):
        return settings("net.memory=gru", "env=Taxi", *words)["preset"]

    assert [preset(), preset("algo=dqn")] == ["ppo_memory", "dqn_memory"]
    assert preset("env=Acrobot") == "ppo_Acrobot"
    assert preset("preset=none") is preset("net.memory=none") is None


def test_defaults_then_preset_then_file_then_what_is_typed(mine):
    keys = "preset algo.gamma algo.epochs env.num_envs"
    file = write("mine.yaml", "algo: {gamma: 0.7}")
    assert picked(keys, *mine, "env.num_envs=2") == ["ppo_CartPole", 0.5, 3, 2]
    assert picked(keys, *mine, "env=Acrobot") == ["mine_Acrobot", 0.6, 3, 5]
    assert picked(keys, *mine, "env=Acrobot-v1", file) == ["mine_Acrobot", 0.7, 3, 5]
    assert picked(keys, "algo.gamma=0.8", *mine, "env=Acrobot", file)[:2] == ["mine_Acrobot", 0.8]
    assert picked(keys, *mine, "env=Acrobot", "preset=none")[:2] == [None, 0.5]
    assert picked(keys, *mine, "preset=mine_Acrobot")[:2] == ["mine_Acrobot", 0.6]


def test_lr_sets_both_step_sizes_but_for_one_that_is_typed(mine):
    keys, tuned = "algo.alpha algo.beta", (*mine, "env=Acrobot")
    assert picked(keys, *tuned) == [0.2, 0.1]
    assert picked(keys, *tuned, "algo.lr=0.3") == [0.3, 0.3]
    assert picked(keys, *tuned, "algo.beta=0.4", "algo.lr=0.3") == [0.3, 0.4]
    assert picked(keys, write("a.yaml", "algo: {beta: 0.4}"), "algo.lr=0.3") == [0.3, 0.3]


def test_a_typed_choice_wins_over_presets_and_files(mine):
    assert settings(*mine, "env=Acrobot", "net=linear")["net.hidden"] == []
    file = write("a.yaml", "algo: dqn\nalgo.gamma: 0.7\nenv: {id: Taxi}\nnet: {hidden: [7]}")
    keys = "algo.name algo.gamma env.id net.hidden"
    assert picked(keys, file) == ["dqn", 0.7, "Taxi-v4", [7]]
    assert picked(keys, file, "algo=a2c", "env=Acrobot", "net=linear") == [
        *("a2c", 0.7, "Acrobot-v1", [])
    ]


def test_the_last_of_two_words_wins():
    assert settings("env=Taxi", "seed=1", "env=Acrobot", "seed=2") == settings(
        "env=Acrobot", "seed=2"
    )


def test_one_algorithms_whole_settings_are_not_passed_off_as_anothers():
    write_config(Path(), job("algo=ppo").settings.as_written())
    with pytest.raises(UserError, match="are for ppo, not ppo_kl"):
        job("config.yaml", "algo=ppo_kl")


def test_an_edit_to_lr_alone_is_not_ignored_in_silence(capsys):
    write_config(Path(), job("algo.lr=0.001").settings.as_written())
    job("config.yaml")
    assert not capsys.readouterr().err
    job(write("a.yaml", Path("config.yaml").read_text().replace(" lr: 0.001", " lr: 0.5")))
    assert "algo.lr has no effect" in capsys.readouterr().err


def test_greek_spellings():
    keys, expected = "algo.gamma algo.alpha algo.beta algo.clip_eps", [0.1, 0.2, 0.3, 0.4]
    assert picked(keys, "algo.γ=0.1", "algo.α=0.2", "algo.β=0.3", "algo.ε=0.4") == expected
    assert picked(keys, write("a.yaml", "algo: {γ: 0.1, α: 0.2, β: 0.3, ϵ: 0.4}")) == expected
    assert settings("algo=dqn", "algo.ε=0.25")["algo.explore_end"] == 0.25


@pytest.mark.parametrize(
    ("word", "value"),
    [
        ("total_steps=1e6", 1_000_000),
        ("total_steps=1_000_000", 1_000_000),
        ("total_steps='2.5e3'", 2500),
        ("+seed=3", 3),
        ("algo.clip_eps=[0.2, 0.1, 0.5]", [0.2, 0.1, 0.5]),
        ("algo.max_grad_norm=null", None),
        ("net.hidden=32", [32]),
        ("log.info=[успех,b]", ["успех", "b"]),
        ("env.kwargs.map=été (2)", "été (2)"),
        ("+env.kwargs.length=2", 2),
    ],
)
def test_values_as_people_type_them(word, value):
    assert settings(word)[word.lstrip("+").partition("=")[0]] == value


@pytest.mark.parametrize("name", ["007", "1e3", "a=1,b=2", "Bob's runs (2)", "実験/été"])
def test_a_folder_is_named_as_it_is_typed(name):
    assert job(f"hydra.run.dir={name}").run == (Path(name), False)
    Path(name).mkdir(parents=True)
    assert settings(f"init={name}")["init"] == str(Path(name).absolute())


def test_a_folder_can_be_named_after_settings():
    assert job("hydra.run.dir=été/${algo.name}_${seed}", "seed=4").run.folder == Path("été/ppo_4")
    assert job(write("a.yaml", "hydra: {run: {dir: here}}")).run.folder == Path("here")


def test_hydras_own_mappings_take_new_entries_but_typos_are_refused():
    composer, slurm = Composer(command_line.parse([])), "hydra/launcher=submitit_slurm"
    typed = overrides.single([slurm, "+hydra.launcher.additional_parameters.qos=x"])
    assert composer.hydra_config(typed).hydra.launcher.additional_parameters == {"qos": "x"}
    with pytest.raises(UserError, match=r"hydra\.job\.nam"):
        job("+hydra.job.nam=x")


def test_a_hydra_setting_that_would_be_ignored_is_refused_in_a_file_too():
    write("own/main.yaml", "defaults: [train, _self_]\nhydra: {job: {env_set: {NAME: x}}}")
    with pytest.raises(UserError, match=r"does not apply hydra\.job\.env_set"):
        job("--config-dir", "own", "--config-name", "main")


def test_arguments_are_saved_as_they_were_given_or_refused():
    write_config(Path(), job("env.kwargs.range=[0.7,inf]").settings.as_written())
    assert job("config.yaml").settings.env.kwargs == {"range": [0.7, float("inf")]}
    with pytest.raises(UserError, match="the key 0 would be saved as text"):
        job(write("a.yaml", "env: {kwargs: {costs: [{0: 1.0}]}}"))


def test_a_runs_settings_need_no_preset_to_be_repeated():
    write("own/preset/ppo_Walk.yaml", GLOBAL + "algo: {epochs: 7}")
    write_config(Path(), job("--config-dir", "own", "preset=ppo_Walk").settings.as_written())
    assert picked("algo.epochs preset", "config.yaml") == [7, None]


CLEAN = "algo:\n  gamma: 0.9\n  lr: 0.0003\nenv:\n  kwargs:\n    map: été\ntotal_steps: 1000000\n"
AS_SAVED = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "exponents": lambda text: text.replace("1000000", "1e6").replace("0.0003", "3e-4"),
    "underscores": lambda text: text.replace("1000000", "1_000_000"),
    "quotes": lambda text: text.replace("1000000", '"1e6"').replace("0.9", "'0.9'"),
    "comments": lambda text: text.replace("0.9", "0.9  # γ, réglé") + "\n\n",
}


@pytest.mark.parametrize("saved", AS_SAVED)
def test_yaml_as_people_save_it(saved):
    expected = settings("algo.gamma=0.9", "algo.lr=3e-4", "env.kwargs.map=été", "total_steps=1e6")
    assert settings(write("мои опыты/a b.yaml", AS_SAVED[saved](CLEAN))) == expected
    write("мои опыты/trial/first.yaml", AS_SAVED[saved](GLOBAL + CLEAN))
    assert settings("--config-dir", "мои опыты", "+trial=first") == expected


WORDS = {
    **{word: word for word in ("NO", "on", "0700", "9:30", "2020-01-01", "None", "1__0", "0b1")},
    **{"1e3": 1000.0, "-.5": -0.5, ".5e3": 500.0, "1_000": 1000, "0x1F": 31, "0o17": 15},
    **{"inf": float("inf"), "-.inf": -float("inf"), "False": False, "null": None, "~": None},
    **{"'1e5'": "1e5", "'12'": "12", '"true"': "true", "'inf'": "inf", "''": ""},
    "[NO, 0700, '1', .inf]": ["NO", "0700", "1", float("inf")],
}


@pytest.mark.parametrize("word", WORDS)
def test_a_word_means_the_same_typed_in_a_file_and_after_a_round_trip(word):
    text = f"env:\n  kwargs:\n    x: {word}\n"
    write("conf/trial/first.yaml", GLOBAL + text)
    write_config(Path(), job(f"env.kwargs.x={word}").settings.as_written())
    ways = ["config.yaml"], [write("a.yaml", text)], ["--config-dir", "conf", "trial=first"]
    found = [settings(*way)["env.kwargs.x"] for way in ways]
    found.append(read_config(Path())["env"]["kwargs"]["x"])
    found.append(overrides.single([f"x={overrides.written(WORDS[word])}"])[0].value)
    assert list(map(repr, found)) == [repr(WORDS[word])] * 5


TEXTS = st.text() | st.text("0179_.:-+eExo") | st.text("a &*#'\"\n:") | st.sampled_from(list(WORDS))
TREES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS,
    lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner),
)


@given(st.dictionaries(st.sampled_from(["algo", "env", "seed"]), TREES, min_size=1))
@example({"algo": {"\x85": ["a\x85b", "a\u2028 b", "\u2029"]}})
def test_stored_settings_read_back_the_same_here_and_as_yaml_1_1(tree):
    write_config(Path(), tree)
    assert json.dumps(read_config(Path())) == json.dumps(tree)
    assert json.dumps(yaml.safe_load(Path("config.yaml").read_bytes())) == json.dumps(tree)


def test_what_0_1_0_stored_keeps_its_values():
    texts = ["1e5", "1.5e3", "inf", "0o17", "089", "NO", "0700", "9:30", "tRUE", "-.5"]
    kwargs = {"texts": texts, "numbers": [1e-5, 1e20, -0.5, 7, float("inf"), True, None]}
    written = job().settings.as_written()
    written["env"]["kwargs"] = kwargs
    write("config.yaml", yaml.safe_dump(written, sort_keys=False))
    write_result(Path(), {"status": "finished"})
    assert read_config(Path()) == written
    assert job("config.yaml").settings.env.kwargs == kwargs


def test_an_older_runs_settings_repeat_it_whatever_todays_defaults():
    written = job("algo=dqn").settings.as_written()
    assert written["algo"].pop("stream_layers") == 1
    write_config(Path(), written)
    assert settings("config.yaml")["algo.stream_layers"] == 0
    assert settings("config.yaml", "algo.stream_layers=2")["algo.stream_layers"] == 2


def test_a_run_is_repeated_with_text_that_looks_like_a_reference():
    written = job().settings.as_written()
    written["env"]["kwargs"] = {"prompts": ["${seed}", "a\\${b}"]}
    write_config(Path(), written)
    write_result(Path(), {"status": "finished"})
    assert job("config.yaml").settings.as_written() == written


def test_stored_settings_may_be_edited_in_any_style():
    write_config(Path(), {"seed": 0})
    stored = Path("config.yaml").read_text()
    write("config.yaml", stored + "a: {x: 1e-3,\nb: 2}\n")
    assert read_config(Path()) == {"seed": 0, "a": {"x": 0.001, "b": 2}}
    write("config.yaml", stored + "seed: 1\n")
    with pytest.raises(UserError, match=r"line 4.*duplicate"):
        read_config(Path())


def test_later_files_and_typed_mappings_are_merged_into_earlier_ones():
    base = write("a.yaml", "env: {kwargs: {a: 1, b: 2, c: {d: 3, e: 4}}}\nalgo: {alpha: 0.1}")
    change = write("b.yaml", "env: {kwargs: {b: 5, c: {d: 6}}}\nalgo: {lr: 0.2}")
    merged = job(base, change, "env.kwargs={f:7}").settings
    assert merged.env.kwargs == {"a": 1, "b": 5, "c": {"d": 6, "e": 4}, "f": 7}
    assert picked("algo.alpha algo.beta", base, change) == [0.2, 0.2]
    assert picked("algo.alpha algo.beta", change, base) == [0.1, 0.2]


def test_one_jobs_values_do_not_reach_the_next():
    composer = Composer(command_line.parse([write("a.yaml", "env: {kwargs: {c: {d: 1}}}")]))
    composer.job(overrides.single(["env.kwargs.c.e=2"]))
    assert composer.job([]).settings.env.kwargs == {"c": {"d": 1}}


def test_aliases_and_merge_keys_work():
    file = write("a.yaml", "env:\n  kwargs:\n    a: &a {x: 1}\n    b: {<<: *a, y: 2}")
    assert job(file).settings.env.kwargs == {"a": {"x": 1}, "b": {"x": 1, "y": 2}}


def test_a_group_whose_entries_are_commented_out_sets_nothing():
    assert settings(write("a.yaml", "eval:\n  # episodes: 5\n")) == settings()


def test_a_main_file_of_your_own():
    write("conf/mine.yaml", "defaults: [train, override algo: dqn, _self_]\nseed: 7")
    assert picked("algo.name seed", "--config-dir", "conf", "--config-name", "mine") == ["dqn", 7]
