import pytest

pytest.importorskip("tensorflow", reason="TensorFlow is not installed")
