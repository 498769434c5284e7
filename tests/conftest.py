"""The `backend` fixture, which runs a test on every back end that this machine has."""

import importlib.util
import os

import pytest
from hypothesis import HealthCheck, settings

from sparse_lab import backends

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
    if "backend" in metafunc.fixturenames:
        names = ["cuda"] if metafunc.config.getoption("--gpu") else machine_backends()
        metafunc.parametrize("backend", names, indirect=True)


def machine_backends():
    """Without CuPy, one test in tests/cuda reports the missing GPU, and not a thousand."""
    return [name for name in backends.NAMES if name != "cuda" or importlib.util.find_spec("cupy")]


@pytest.fixture
def backend(request):
    if request.param == "tensorflow":
        pytest.importorskip("tensorflow", reason="TensorFlow is not installed")
    try:
        return backends.get(request.param).name
    except RuntimeError as error:
        pytest.skip(str(error))
