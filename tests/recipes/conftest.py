import pytest

from ..support import call, home


@pytest.fixture
def run(backend):
    """Calls a recipe with its arrays on the back end, and brings the result home."""

    def run(fn, *args, **kwargs):
        result = call(backend, fn, *args, **kwargs)
        return tuple(map(home, result)) if isinstance(result, tuple) else home(result)

    return run


@pytest.fixture
def tf():
    return pytest.importorskip("tensorflow", reason="TensorFlow is not installed")


@pytest.fixture
def sklearn():
    return pytest.importorskip("sklearn", reason="scikit-learn is not installed")


@pytest.fixture
def fast_backend(backend):
    if backend == "cuda-sim":
        pytest.skip("too many entries for the simulator")
    return backend
