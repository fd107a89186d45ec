"""`drl train -m`, and `drl resume` of a sweep."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from drlcli.base import user_code
from drlcli.base.errors import say
from drlcli.config import overrides
from drlcli.config.command_line import CommandLine
from drlcli.config.composing import Composer
from drlcli.config.moving import project_of
from drlcli.config.overrides import Override
from drlcli.config.stored import TRUST
from drlcli.runs import folder as run_folder
from drlcli.sweeps import members, pinning, planning, report
from drlcli.sweeps.comparing import compare
from drlcli.sweeps.launching import LAUNCHER_KEYS, Launch, launch_again
from drlcli.sweeps.results import read_runs

_ROWS_SHOWN = 20


@user_code.afresh()
def start_sweep(command: CommandLine) -> int:
    swept, composer = planning.swept_keys(command.words), Composer(command)
    first = next(overrides.combinations(swept))
    with closing(Launch(composer, first)) as launch:
        plan = planning.plan(composer, swept)
        destination = composer.job(first).sweep
        if not destination.numbered:
            members.refuse_if_taken(destination.folder)
        # The machine that submits jobs need not have their GPU.
        here = {} if launch.local else {"device": "cpu", "compile": False}
        kinds = (kind._replace(written=kind.written | here) for kind in plan.kinds)
        code = planning.try_out(launch.pool, kinds)

        sweep = run_folder.make(destination.folder.absolute(), destination.numbered)
        with run_folder.locked(sweep):
            members.refuse_if_taken(sweep)
            pinning.pin(sweep, code, project_of(plan.members[0].written()))
            names = [member.name for member in plan.members]
            record = {**launch.record(command), "members": names, "planned": dict(plan.members)}
            members.write_record(sweep, record)
            members.lay_out(sweep, record)
            return _finish(launch, sweep, [sweep / name for name in names])


def resume_sweep(folder: Path, words: Sequence[str]) -> int:
    sweep = folder.absolute()
    record = members.read_record(sweep)
    with run_folder.locked(sweep):
        reopened = pinning.Reopened(sweep, overrides.single(words))
        changes = [each for each in reopened.changes if not each.key.startswith(LAUNCHER_KEYS)]
        with (
            user_code.afresh(reopened.code.sources),
            closing(launch_again(reopened, record)) as launch,
        ):
            if "search" in record:
                from drlcli.cli.tune import resume_search

                return resume_search(launch, reopened, record, changes)
            members.lay_out(sweep, record)
            # Deleting a member's folder takes it out of the sweep.
            folders = [sweep / name for name in record["members"] if (sweep / name).is_dir()]
            if changes:
                planning.revise(folders, [*changes, Override(TRUST, reopened.trusted)])
            trees = reopened.follow(members.unfinished(folders))
            members.write_record(sweep, record)
            reopened.settle(trees)
            return _finish(launch, sweep, folders)


def _finish(launch: Launch, sweep: Path, folders: Sequence[Path]) -> int:
    word = run_folder.shell_word(sweep)
    if left := members.unfinished(folders):
        workers = report.counted(min(launch.pool.size, len(left)), "worker")
        how = f"on {workers}" if launch.local else f"through {launch.name}"
        done = f" ({len(folders) - len(left):,} done before)" if len(left) < len(folders) else ""
        say(f"{report.counted(len(left), 'run')}{done} {how} -> {word}")
        launch.run(sweep, left)
    print(report.as_text(compare(read_runs(folders)), _ROWS_SHOWN))
    print(f"\nSaved in {word}\n\nNext:")
    if left := members.unfinished(left):
        print(f"  drl resume {word}")
    print(f"  drl board {word}\n  drl compare {word} plot=curves.png")
    return 1 if left else 0
