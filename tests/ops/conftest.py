import pytest

from sparse_lab.backends import cpu_pool


@pytest.fixture
def three_threads(monkeypatch):
    monkeypatch.setattr(cpu_pool, "CORES", 3)
    monkeypatch.setattr(cpu_pool, "WORK_PER_THREAD", 2)
