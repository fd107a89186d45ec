"""What is printed when a run ends."""

from drlcli.go.settings import board_size
from drlcli.runs.folder import read_config, shell_word
from drlcli.training.lifecycle import Run


def print_summary(run: Run) -> None:
    result, folder = run.result, shell_word(run.dir)
    early = "" if result["ended_by"] == "total_steps" else f", stopped by {result['ended_by']}"
    print(
        f"Trained for {result['steps']:,} steps in {result['wall_seconds']:.1f} s "
        f"({result['steps_per_second']:,.0f} steps/s){early}."
    )
    if run.eval_return is not None:
        spread, episodes = result["eval_return_std"], result["eval_episodes"]
        actions, cut = result.get("eval_actions", "greedy"), result.get("eval_episodes_cut")
        ending = f", {cut} of them cut short" if cut else ""
        played = f"{episodes} {actions} episodes{ending}"
        print(f"Score: {run.eval_return:,.5g} ± {spread:,.3g} over {played}.")
    print(f"Saved in {folder}\n\nNext:")
    plays_go = board_size(read_config(run.dir)["env"]["id"])
    print(f"  drl board {folder}\n  drl {'play' if plays_go else 'eval'} {folder}")
    print(f"  drl resume {folder} {run.extension}")
