"""The `drl` command."""

import importlib
import os
import select
import signal
import sys
from collections.abc import Callable, Sequence
from types import ModuleType

import drlcli
from drlcli.base import interpreter, signals, watchdog
from drlcli.base.errors import UserError, did_you_mean, say

COMMANDS = {
    "train": "Train an agent. With -m, sweep settings on every core.",
    "resume": "Go on with a run or a sweep, exactly where it stopped.",
    "eval": "Score a run's policy, or film it.",
    "show": "Draw what a run has learned: curves, maps of value and policy, an episode.",
    "export": "Write a run's policy as an ONNX file.",
    "tune": "Search for good settings.",
    "compare": "Rank runs by their settings, with intervals over seeds, and plot them.",
    "board": "Open TensorBoard on your runs.",
    "play": "Play Go against a run, or against go9, in the terminal.",
    "gtp": "Be a Go engine, for any interface that speaks GTP.",
    "match": "Play two Go players against each other, and report the win rate.",
    "list": "Show the algorithms, environments and presets.",
    "completion": "Set up Tab completion in your shell.",
}
_RUN_ENVIRONMENTS = ("train", "resume", "eval", "show", "tune")

_EXAMPLES = """
  drl train algo=ppo env=CartPole
  drl train algo=dqn env=LunarLander-v3 algo.gamma=0.995 total_steps=3e5
  drl train algo=sac env=my_env.py:Reacher env.kwargs.length=2
  drl train -m algo.clip_eps=0.1,0.2,0.3 seed='range(10)'

`drl COMMAND --help` says more."""


def main(
    arguments: Sequence[str], load: Callable[[str], ModuleType] = importlib.import_module
) -> int:
    """Runs a command, and returns its exit status."""
    name, *rest = arguments or ["--help"]
    try:
        if name in ("-h", "--help", "help"):
            commands = "\n".join(f"  {name:12}{summary}" for name, summary in COMMANDS.items())
            print(f"usage: drl COMMAND [key=value ...]\n\n{commands}\n{_EXAMPLES}")
        elif name == "--version":
            print(f"drl {drlcli.__version__}")
        elif name not in COMMANDS:
            hint = (
                f" Did you mean `drl train {name}`?"
                if "=" in name
                else did_you_mean(name, COMMANDS)
            )
            raise UserError(f"Unknown command '{name}'.{hint} See `drl --help`.")
        else:
            command = load(f"drlcli.cli.{name}")
            if "-h" in rest or "--help" in rest:
                print(command.describe([word for word in rest if word not in ("-h", "--help")]))
                return 0
            if name == "resume":  # it puts off its imports, so that its help is quick
                load("drlcli.config.runs")
            if not _only_follows(name, rest):
                return command.run(rest) or 0
    except UserError as error:
        say(f"drl: {error}")
        return 2
    except KeyboardInterrupt as interrupt:
        say(str(interrupt) or "Stopped.")
        return 128 + int(getattr(interrupt, "signal_number", signal.SIGINT))
    return 0


def _only_follows(name: str, arguments: Sequence[str]) -> bool:
    """Under torchrun, rank 0 runs the command. Any other serves it here, until it ends."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ.get("WORLD_SIZE", "1") == "1":
        return False
    if name not in ("train", "resume") or {"-m", "--multirun"} & set(arguments):
        raise UserError("torchrun is for one run, of `train` or `resume`. Run this without it.")
    from drlcli.base import ranks
    from drlcli.config.following import recipe_from
    from drlcli.training.distributed import follow

    ranks.join()
    if ranks.index:
        follow(recipe_from)
    return ranks.index > 0


def console() -> None:
    """The entry point."""
    # numpy's BLAS is hardly used, and its idle threads spin on the cores that workers need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    arguments = sys.argv[1:]
    del sys.argv[1:]  # an environment may parse them as its own
    if arguments and arguments[0] in _RUN_ENVIRONMENTS:
        unwind = signals.Request(patient=False)
        for number in signals.STOPS:  # SIGTERM would otherwise leave environments open
            signal.signal(number, unwind)
        signals.show_where_on_request()
        interpreter.keep_freed_memory()
        watchdog.start(signals.SHOW, signals.ECHO_SECONDS)
    try:
        status = main(arguments, interpreter.import_for_good)
        sys.stdout.flush()
    except BrokenPipeError:
        if not _drop_unread_output():
            raise
        status = 1
    finally:
        interpreter.flush_open_files()
    interpreter.skip_unloading()
    sys.exit(status)


def _drop_unread_output() -> bool:
    """Whether the pipe that broke is ours, as in `drl list | head`, and not the user's code's."""
    outputs = select.poll()
    for descriptor in (1, 2):
        outputs.register(descriptor, select.POLLERR | select.POLLHUP)
    broken = outputs.poll(0)
    for descriptor, _ in broken:
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    return bool(broken)
