"""What the tests of targets in other processes share."""

import json
import shlex
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from command_line import rmsproof
from rmsproof.model.job import Job, TargetFailure, Tensor
from rmsproof_spec.formats import FORMATS
from rmsproof_spec.rules import Settings

ROOT = Path(__file__).parents[1]
TRIGGER = 7.0  # the first x of a job on which a faulty target misbehaves


def job(first=1.0, length=3, dtype="float32", algorithm="rmsprop"):
    x = np.full(length, first, FORMATS[dtype].dtype)
    grads = np.random.default_rng(0).normal(size=(2, length)).astype(x.dtype)
    settings = Settings(eps=1e-3, rho=0.9 if algorithm == "rmsprop" else None)
    tensor = Tensor(x=x, grads=grads, lr=(0.1, 0.1), settings=settings)
    return Job(
        id=f"{algorithm}/{dtype}/test/{first}", algorithm=algorithm, dtype=dtype, tensors=(tensor,)
    )


def failure(target, job):
    with pytest.raises(TargetFailure) as caught:
        target.run(job)
    return caught.value


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def server(**hooks):
    """The command that starts tests/server.py."""
    words = [f"--{when}={statement}" for when, statement in hooks.items()]
    return shlex.join(["exec", sys.executable, "-IS", str(ROOT / "tests/server.py"), *words])


def verdict(*words):
    """The exit status and the JSON report of `rmsproof check`."""
    outcome = rmsproof("check", *words, "--json", "-")
    assert outcome.out, outcome.err
    return outcome.status, json.loads(outcome.out)
