"""Runs over two ranks. They are started as torchrun starts them on one machine."""

import pickle
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import torch
import warm
from safetensors import SafetensorError
from stopping import checkpoints, result
from support import curves, same_weights, small, train, weights
from troubled_envs import Walk, named

import drlcli
from drlcli.base.errors import UserError
from drlcli.base.ranks import ON_ONE_MACHINE, _packed, _unpacked
from drlcli.base.watchdog import _descendants


@contextmanager
def two_ranks(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    shared = {
        "MASTER_PORT": str(port),
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "TORCHELASTIC_RUN_ID": "test",
    }
    with ExitStack() as stack:
        yield [
            stack.enter_context(warm.started(*arguments, **shared, RANK=rank, LOCAL_RANK=rank))
            for rank in "01"
        ]


def ended(ranks):
    said = "".join(rank.stderr.read() for rank in ranks)
    return [rank.wait() for rank in ranks], said


def run_on_two(*arguments):
    with two_ranks(*arguments) as ranks:
        codes, said = ended(ranks)
    assert codes == [0, 0], said


def wait_for_a_checkpoint(ranks):
    while not checkpoints("two"):
        assert ranks[0].poll() is None
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        ("ppo_kl", ["env=Pendulum", "env.backend=gymnasium", "algo.minibatches=1"]),
        ("a2c", ["env=CartPole", "compile=true", "net.memory=gru", "net.memory_size=8"]),
    ],
)
def test_two_ranks_learn_what_one_process_does_from_the_joined_batch(algo, settings):
    settings = [*settings, "env.num_envs=4", "algo.optimizer=sgd", "algo.lr=0.05"]
    run_on_two("train", *small(algo, *settings, "hydra.run.dir=two"))
    alone, untrained = (
        train(algo, *settings, "compile=false", *more).dir for more in ([], ["algo.lr=0"])
    )
    two, one, start = weights(Path("two")), weights(alone), weights(untrained)
    assert max(np.abs(one[name] - start[name]).max(initial=0) for name in one) > 0.01
    for name in one:
        np.testing.assert_allclose(two[name], one[name], atol=2e-5, rtol=1e-4, err_msg=name)
    for tag in {"train/return", "train/value_loss"} & curves(alone).keys():
        np.testing.assert_allclose(curves(Path("two"))[tag], curves(alone)[tag], rtol=1e-3)


def test_a_dead_rank_ends_the_run_which_resumes_exactly():
    settings = small("ppo", "total_steps=1024", "checkpoint.every_steps=64")
    run_on_two("train", *settings, "hydra.run.dir=whole")
    with two_ranks("train", *settings, "hydra.run.dir=two") as ranks:
        wait_for_a_checkpoint(ranks)
        ranks[1].kill()
        codes, said = ended(ranks)
    assert codes[0] == 2
    assert "Another rank has ended" in said
    assert result("two")["status"] == "failed"
    with pytest.raises(UserError, match="--nproc-per-node 2"):
        drlcli.resume("two")
    run_on_two("resume", "two")
    assert same_weights(Path("two"), Path("whole"))
    assert curves(Path("two")) == curves(Path("whole"))


def test_a_mistake_is_told_once_and_no_rank_is_left_waiting():
    with two_ranks("train", "algo=dqn") as ranks:
        codes, said = ended(ranks)
    assert codes == [2, 0]
    assert said.count("use ppo") == 1


def listening_addresses(root):
    """Of this process and its descendants, in the kernel's hexadecimal."""
    sockets = set()
    for pid in (root, *_descendants(root)):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                sockets.add(descriptor.readlink().name)
    tables = (path.read_text() for path in Path("/proc/net").glob("tcp*"))
    rows = (line.split() for table in tables for line in table.splitlines()[1:])
    return {r[1].partition(":")[0] for r in rows if r[3] == "0A" and f"socket:[{r[9]}]" in sockets}


@pytest.mark.skipif(sys.platform != "linux", reason="sockets are found in /proc")
def test_torchrun_as_documented_keeps_to_loopback_and_saves_when_stopped():
    variable, _, *options = ON_ONE_MACHINE.split()
    command = ["env", variable, sys.executable, "-m", "torch.distributed.run", *options]
    command += ["--nproc-per-node", "2", "-m", "drlcli", "train"]
    settings = f"env={named(Walk)}", "total_steps=1e9", "checkpoint.every_steps=256"
    with subprocess.Popen([*command, *small("ppo", *settings, "hydra.run.dir=two")]) as torchrun:
        try:
            wait_for_a_checkpoint([torchrun])
            assert listening_addresses(torchrun.pid) == {"0100007F"}
        finally:
            torchrun.terminate()
    assert result("two")["status"] == "interrupted"


def test_messages_are_arrays_and_json_and_nothing_else():
    tree = {"a": [np.arange(6).reshape(2, 3).T, np.zeros((0, 2)), np.array(True)], "b": "x\n"}
    np.testing.assert_equal(_unpacked(_packed(tree)), tree)
    with pytest.raises((ValueError, SafetensorError)):
        _unpacked(torch.tensor(list(pickle.dumps({"a": 1})), dtype=torch.uint8))
