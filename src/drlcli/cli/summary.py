"""What is printed when a run ends."""

from drlcli.go.settings import board_size
from drlcli.runs.criterion import RETURN, Criterion
from drlcli.runs.folder import read_config, shell_word
from drlcli.training.ended_run import Run


def score_line(criterion: Criterion, mean: float, std: float) -> str:
    return f"Score: {mean:,.5g} ± {std:,.3g}" + f" in {criterion}" * (criterion != Criterion())


def print_summary(run: Run) -> None:
    result, folder = run.result, shell_word(run.dir)
    early = "" if result["ended_by"] == "total_steps" else f", stopped by {result['ended_by']}"
    early = early.replace("by callback", "by a callback")
    print(
        f"Trained for {result['steps']:,} steps in {result['wall_seconds']:.1f} s "
        f"({result['steps_per_second']:,.0f} steps/s){early}."
    )
    if run.eval_score is not None:
        criterion, episodes = Criterion.of(result), result["eval_episodes"]
        spread = result.get("eval_score_std", result["eval_return_std"])
        actions, cut = result.get("eval_actions", "greedy"), result.get("eval_episodes_cut")
        ending = f", {cut} of them cut short" if cut else ""
        played = f"{episodes} {actions} episodes{ending}"
        print(f"{score_line(criterion, run.eval_score, spread)} over {played}.")
        if criterion.metric != RETURN:
            print(f"Return: {run.eval_return:,.5g} ± {result['eval_return_std']:,.3g}.")
    print(f"Saved in {folder}\n\nNext:")
    plays_go = board_size(read_config(run.dir)["env"]["id"])
    print(f"  drl board {folder}\n  drl {'play' if plays_go else 'eval'} {folder}")
    print(f"  drl resume {folder} {run.extension}")
