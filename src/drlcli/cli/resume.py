"""usage: drl resume RUN [key=value ...]

Go on with a run in its own folder, bit for bit as if it had never stopped. Given a sweep's folder,
finish the runs that are unfinished.

total_steps= extends a run, a finished one too. You may also change eval.*, stop.*, log.*,
checkpoint.*, callbacks, env.workers, device, compile, precision, threads, and real-valued algo.*.

  env.import_path=DIR  where the project now lies, if it has moved without the run
  code=today           a sweep goes on with today's files, not those that it began with
  trust=true           run the code that a stranger's run names
"""

from collections.abc import Sequence

from drlcli.base.errors import UserError


def run(arguments: Sequence[str]) -> int:
    from drlcli.base import ranks
    from drlcli.cli import options
    from drlcli.cli.summary import print_summary
    from drlcli.config.runs import resume_run
    from drlcli.sweeps.members import is_sweep
    from drlcli.training.building import Extras

    paths, words = options.split(arguments)
    folder = options.one_path(paths, "drl resume outputs/RUN")
    if is_sweep(folder):
        if ranks.count > 1:
            raise UserError("torchrun is for one run. Resume a sweep without it.")
        from drlcli.cli.sweep import resume_sweep

        return resume_sweep(folder, words)
    print_summary(resume_run(folder, words, Extras()))
    return 0


def describe(arguments: Sequence[str]) -> str:
    return __doc__
