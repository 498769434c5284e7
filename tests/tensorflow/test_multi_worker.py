"""Two workers on this machine. They listen on every interface, so this test is opt-in:

SPARSE_LAB_MULTI_WORKER=1 unshare --net sh -c 'ip link set lo up && pytest THIS_FILE'
"""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from . import models


@pytest.mark.skipif(
    not os.environ.get("SPARSE_LAB_MULTI_WORKER"),
    reason="opt-in: it needs a network namespace of its own, as this file's docstring shows",
)
def test_two_workers_give_the_weights_of_one():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "only loopback may exist"
    cluster = {"worker": ["127.0.0.1:23451", "127.0.0.1:23452"]}
    workers = [
        subprocess.Popen(
            [sys.executable, "-m", models.__name__, "multi-worker"],
            env=os.environ | {"TF_CONFIG": json.dumps({"cluster": cluster, "task": task})},
            cwd=Path(__file__).parents[2],
            stdout=subprocess.PIPE,
        )
        for task in ({"type": "worker", "index": 0}, {"type": "worker", "index": 1})
    ]
    try:
        reports = [json.loads(worker.communicate(timeout=180)[0]) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    alone = models.train(tf.distribute.get_strategy())
    for replicas, weights in reports:
        assert replicas == 2
        np.testing.assert_allclose(weights, alone, rtol=1e-4, atol=1e-8)
