"""usage: drl train [settings.yaml] [key=value ...] [-m]

  algo=NAME          `drl list` shows them; with --help, shows that algorithm's settings
  env=NAME           a short name, any Gymnasium id, package:Id-v0 or path/to/file.py:Class
  net=NAME           small, wide or linear
  hydra.run.dir=DIR  the run's folder; hydra.sweep.dir for a sweep
  -m, --multirun     run every combination of key=a,b,c and key='range(10)'
  --cfg job          print the settings, and stop
  --config-dir DIR   look for YAML files there too; --config-name picks the main one

Step sizes, clip_eps and entropy_coef also take a schedule: [start,end] or [start,end,fraction].
"""

from collections.abc import Sequence

from omegaconf import OmegaConf

from drlcli.base import yaml_text
from drlcli.cli.options import table
from drlcli.cli.summary import print_summary
from drlcli.config import command_line, overrides
from drlcli.config.composing import Composer
from drlcli.config.runs import start_run
from drlcli.config.validation import described
from drlcli.runs.folder import flattened
from drlcli.training.building import Extras


def run(arguments: Sequence[str]) -> int:
    command = command_line.parse(arguments)
    if command.show:
        composer, typed = Composer(command), overrides.single(command.words)
        shown = {} if command.show == "hydra" else composer.job(typed).settings.as_written()
        if command.show != "job":
            shown["hydra"] = OmegaConf.to_container(composer.hydra_config(typed).hydra)
        print(yaml_text.dumps(shown), end="")
    elif command.multirun:
        from drlcli.cli.sweep import start_sweep

        return start_sweep(command)
    else:
        print_summary(start_run(arguments, Extras()))
    return 0


def describe(arguments: Sequence[str]) -> str:
    command = command_line.parse(arguments)
    settings = Composer(command).job(overrides.single(command.words)).settings
    texts = dict(described(type(settings.algo), "algo.")) | {
        key: text for key, text in described(type(settings)) if not key.startswith("algo.")
    }
    values = flattened(settings.as_written())
    rows = (
        (f"{key}={overrides.written(values.get(key, {}))}", text) for key, text in texts.items()
    )
    return f"{__doc__}\nSettings, for {settings.algo.name} on {settings.env.id}:\n{table(rows)}"
