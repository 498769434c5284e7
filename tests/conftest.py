"""The `backend` fixture, which runs a test on every back end that this machine has."""

import importlib.util
import os

import pytest
from hypothesis import HealthCheck, settings

from sparse_lab import backends
from sparse_lab.backends.cpu import pool
from sparse_lab.backends.cpu.backend import kernels

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("SPARSE_LAB_EXAMPLES", 30)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Two more runs of the "numpy" back end, in which even tiny input is past its size thresholds.
CACHE_SIZES = {"kernels": pool.CACHE_BYTES, "kernels past the cache": 1}


def pytest_addoption(parser):
    parser.addoption(
        "--gpu", action="store_true", help="test the cuda back end alone, and fail if there is none"
    )


def pytest_configure(config):
    if config.getoption("--gpu"):
        try:
            backends.get("cuda")
        except RuntimeError as error:
            raise pytest.UsageError(str(error)) from error


def pytest_generate_tests(metafunc):
    chosen = [mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")]
    if "backend" in metafunc.fixturenames and "backend" not in chosen:
        gpu = metafunc.config.getoption("--gpu")
        names = ["cuda"] if gpu else machine_backends()
        if kernels_too := getattr(metafunc.module, "ALSO_ON_KERNELS", False):
            names += [] if gpu else CACHE_SIZES
        if kernels_too or getattr(metafunc.module, "ALSO_ON_FORMULAS", False):
            names.append("cuda formulas" if gpu else "cuda-sim formulas")
        metafunc.parametrize("backend", names, indirect=True)


def machine_backends():
    """Without CuPy, one test in tests/cuda reports the missing GPU, and not a thousand.

    PyTorch is optional, so tests/pytorch runs these tests on it.
    """
    absent = {"pytorch"} if importlib.util.find_spec("cupy") else {"pytorch", "cuda"}
    return [name for name in backends.NAMES if name not in absent]


@pytest.fixture
def three_threads(monkeypatch):
    monkeypatch.setattr(pool, "CORES", 3)
    monkeypatch.setattr(pool, "WORK_PER_THREAD", 2)


@pytest.fixture
def backend(request, monkeypatch):
    if request.param in CACHE_SIZES:
        request.getfixturevalue("three_threads")
        monkeypatch.setattr(backends.get("numpy"), "large", 1)
        monkeypatch.setattr(kernels("reduce"), "CACHE_BYTES", CACHE_SIZES[request.param])
        monkeypatch.setattr(kernels("sort"), "CACHE_BYTES", CACHE_SIZES[request.param])
        return "numpy"
    if request.param.endswith(" formulas"):  # the same for a CUDA back end
        monkeypatch.setattr(device := backends.get(request.param.split()[0]), "large", 0)
        return device.name
    if request.param == "tensorflow":
        pytest.importorskip("tensorflow", reason="TensorFlow is not installed")
    try:
        return backends.get(request.param).name
    except RuntimeError as error:
        pytest.skip(str(error))
