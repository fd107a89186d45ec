import gc
import os
import tempfile

import pytest
import torch
import warm
from hypothesis import HealthCheck, settings

from drlcli.base.processes import Worker

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # or threads=auto would follow the load
_STATE = tempfile.TemporaryDirectory()  # for the record of trusted code
os.environ["XDG_STATE_HOME"] = _STATE.name
torch.set_num_threads(1)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cold_workers():
    """Each worker is a new interpreter, as it is for users, which costs seconds."""


@pytest.fixture(autouse=True)
def warm_workers(request):
    with pytest.MonkeyPatch.context() as patch:
        if "cold_workers" not in request.fixturenames:
            patch.setattr(Worker, "_start", warm.start_worker)
        yield


@pytest.fixture(autouse=True)
def without_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", os.fstat)


def pytest_runtest_setup():
    """A full collection would take half a second, on what imports and earlier tests have left."""
    gc.collect()
    gc.freeze()


def pytest_configure(config):
    # Hypothesis looks for what holds its generator, and cannot see a frozen holder.
    config.addinivalue_line("filterwarnings", "ignore:It looks like `register_random`")


def pytest_unconfigure():
    gc.unfreeze()  # or native libraries report leaks
