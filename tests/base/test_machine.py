"""Machines that are busy, limited, or lack something."""

import errno
import os
import resource
import tempfile
from types import SimpleNamespace

import pytest
import torch
from stopping import stopped
from support import small, train

import drlcli
from drlcli import UserError
from drlcli.base import kernels, limits
from drlcli.base.cache import cache_dir
from drlcli.base.memory import require_memory
from drlcli.base.processes import usable_cores
from drlcli.runs.folder import read_config
from drlcli.training import runtime

WIDE = ["net.hidden=[256,256]", "total_steps=32", "precision=fp32", "threads=auto"]


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Lays out the files by which Linux describes a machine of 16 cores."""
    monkeypatch.setattr(limits, "_PROC", tmp_path / "proc")
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    def lay_out(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return lay_out


V1 = {"proc/self/cgroup": "4:memory:/job/step\n2:cpu,cpuacct:/job/step\n1:cpuset:/"}
V1 |= {"cgroup/cpu/job/cpu.cfs_period_us": 100000}
V2 = {"proc/self/cgroup": "0::/job/step", "cgroup/job/step/cpu.max": "max 100000"}


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 16),
        (V2, 16),
        (V2 | {"cgroup/job/cpu.max": "350000 100000"}, 3),
        (V2 | {"cgroup/cpu.max": "50000 100000"}, 1),
        (V1 | {"cgroup/cpu/job/cpu.cfs_quota_us": -1}, 16),
        (V1 | {"cgroup/cpu/job/cpu.cfs_quota_us": 200000}, 2),
    ],
)
def test_a_quota_of_this_group_or_one_above_it_limits_the_cores(system, files, cores):
    system(files)
    assert usable_cores() == cores


@pytest.mark.parametrize(
    "files",
    [
        V1 | {"cgroup/memory/job/memory.limit_in_bytes": 2**30},
        V2 | {"cgroup/job/step/memory.max": "max", "cgroup/job/memory.max": 2**30},
    ],
)
def test_a_groups_memory_limit_is_honoured(system, files):
    system(files)
    require_memory(2**30, "It", "its size")
    with pytest.raises(UserError, match=r"needs 1\.5 GiB.*has 1\.0 GiB"):
        require_memory(1.5 * 2**30, "It", "its size")


def test_ulimit_v_leaves_what_is_not_mapped_yet(system, monkeypatch):
    system({"proc/self/statm": f"{3 * 2**30 // os.sysconf('SC_PAGE_SIZE')} 7 7"})
    monkeypatch.setattr(resource, "getrlimit", lambda _: (4 * 2**30, resource.RLIM_INFINITY))
    assert limits.memory_limit() == 2**30


def test_only_idle_cores_that_the_process_may_use_count(system, monkeypatch):
    now, ticks = [0.0], os.sysconf("SC_CLK_TCK")

    def monotonic():
        now[0] += 1
        idle = [0, now[0], now[0], now[0], now[0]]
        rows = (f"cpu{core} 9 9 9 {int(ticks * each)} 0 9" for core, each in enumerate(idle))
        system({"proc/stat": "\n".join(["cpu 1 1 1 1 1 1", *rows, "ctxt 5"])})
        return now[0]

    monkeypatch.setattr(limits, "_SECONDS_A_LOOK", 50)
    monkeypatch.setattr(limits, "time", SimpleNamespace(monotonic=monotonic, process_time=float))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
    assert (limits.free_cores(8), limits.free_cores(2)) == (3, 2)


@pytest.mark.parametrize(
    ("looks", "allowed", "threads"),
    [
        ([0.5] * 4, "", 1),
        ([1.0, 1.1, 2.9, 1.0], "", 3),
        ([15.9], "", 8),
        ([15.9], "2,1", 2),
        ([15.9], "many", 8),
        ([], "1", 1),
    ],
)
def test_auto_takes_the_threads_that_are_free_and_allowed(
    system, monkeypatch, looks, allowed, threads
):
    monkeypatch.setattr(limits, "_cores_to_be_had", iter(looks).__next__)
    monkeypatch.setenv("OMP_NUM_THREADS", allowed)
    assert runtime._threads_to_be_had() == threads


def test_a_runs_settings_keep_their_threads_whatever_the_load(system, monkeypatch):
    monkeypatch.setattr(limits, "_cores_to_be_had", lambda: 2.0)
    quiet = train("ppo", *WIDE).dir
    monkeypatch.setattr(limits, "_cores_to_be_had", lambda: 0.5)
    busy, again = train("ppo", *WIDE).dir, drlcli.train(str(quiet / "config.yaml")).dir
    assert [read_config(run)["threads"] for run in (quiet, busy, again)] == [2, 1, 2]


def test_a_bf16_run_goes_on_in_fp32_where_the_processor_lacks_it(monkeypatch, capsys):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    watched = "eval.episodes=1", "eval.every_steps=64"
    folder = stopped("run", small("ppo", "precision=bf16", *watched), at=64)
    assert read_config(folder)["precision"] == "bf16"
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    assert drlcli.resume(folder).result["steps"] == 256
    assert read_config(folder)["precision"] == "fp32"
    assert "bf16 -> fp32" in capsys.readouterr().err


@pytest.fixture
def no_home(tmp_path, monkeypatch):
    (tmp_path / "home").touch()  # nobody can make a folder in a file, not even root
    monkeypatch.setenv("DRL_CACHE_DIR", str(tmp_path / "home" / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"drl-{os.getuid()}"


def test_without_a_home_the_cache_is_a_private_temporary_folder(no_home):
    assert cache_dir("kernels") == cache_dir("kernels") == no_home / "kernels"
    assert no_home.stat().st_mode & 0o777 == 0o700


def test_a_temporary_folder_that_others_can_write_is_no_cache(no_home):
    no_home.mkdir()
    no_home.chmod(0o777)
    assert cache_dir("kernels").is_dir()
    assert not any(no_home.iterdir())


def doubled(x):
    return 2 * x


@pytest.mark.parametrize("kind", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_kernel_is_compiled_again(tmp_path, monkeypatch, kind, kept):
    monkeypatch.setattr(kernels, "_kernel_cache", lambda: str(tmp_path))
    assert kernels.kernel(doubled)(2) == 4
    (file,) = tmp_path.rglob(f"*.{kind}")
    os.truncate(file, int(kept * file.stat().st_size))
    for hits in (0, 1):
        again = kernels.kernel(doubled)
        assert again(3) == 6
        assert again.stats.cache_hits.total() == hits


def test_a_run_needs_no_chmod(monkeypatch):
    def unsupported(*_, **__):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr(os, "chmod", unsupported)
    assert drlcli.load(train("ppo")).act([0.0] * 4) in (0, 1)
