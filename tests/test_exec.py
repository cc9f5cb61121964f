"""`--exec`: the protocol, and each way in which a process can break it."""

import json

import jsonschema
import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from processes import ROOT, TRIGGER, ended, eventually, failure, job, server
from rmsproof.errors import UsageError
from rmsproof.model import protocol
from rmsproof.model.job import Sparse
from rmsproof.model.options import Options
from rmsproof.targets import supervised
from rmsproof.targets.process import Executable
from rmsproof_spec.rules import Settings

FINE, BAD = job(dtype="float64"), job(TRIGGER, dtype="float64")


def started(timeout=30.0, **hooks):
    return Executable(server(**hooks), Options(timeout=timeout))


def sent(job):
    return json.loads(msgspec.json.encode(protocol.request(job)))


def test_the_published_schema_is_current():
    assert json.loads((ROOT / "docs/protocol.schema.json").read_text()) == protocol.schema()


def test_a_plain_request_holds_the_inputs_and_nothing_else():
    (tensor,) = FINE.tensors
    inputs = {"x": [1, 1, 1], "grads": tensor.grads.tolist(), "lr": [0.1, 0.1]}
    assert sent(FINE) == {
        "id": FINE.id,
        "algorithm": "rmsprop",
        "dtype": "float64",
        "tensors": [inputs | {"rho": 0.9, "eps": 1e-3}],
    }


def test_every_feature_reaches_the_process_within_the_schema():
    rows = Sparse(np.array([1, 1]), np.array([[1.0, np.inf], [np.nan, -np.inf]]))
    tensor = replace(
        FINE.tensors[0],
        x=np.array([[1.0, 3.0], [2.0, 4.0]]).T,
        grads=np.ones((3, 2, 2)),
        settings=Settings(eps=1.0, rho=0.0, momentum=0.0, centered=True),
        state={"accumulator": np.zeros((2, 2))},
        absent=frozenset({2}),
        joins=1,
        instance=1,
        sparse=(rows,),
    )
    changes = {"path": "fused", "resume_before": 0, "defaulted": frozenset({"lr", "eps"})}
    request = sent(replace(FINE, tensors=(tensor,), **changes))
    jsonschema.validate(request, protocol.schema())
    assert (request["path"], request["resume_before"]) == ("fused", 0)
    assert request["tensors"][0] == {
        "x": [1, 2, 3, 4],
        "grads": [None, [1, 1, 1, 1], None],
        "rho": 0,
        "momentum": 0,
        "centered": True,
        "accumulator": [0, 0, 0, 0],
        "shape": [2, 2],
        "transposed": True,
        "joins": 1,
        "instance": 1,
        "sparse": [{"rows": [1, 1], "values": [[1, "Infinity"], ["NaN", "-Infinity"]]}],
    }


def test_floats_cross_both_ways_bit_for_bit():
    x = np.random.default_rng(0).integers(2**64, size=2**17, dtype=np.uint64).view(np.float64)
    x[:7] = 5e-324, -0.0, np.finfo(float).max, np.finfo(float).tiny, np.inf, -np.inf, np.nan
    x[np.isnan(x)] = np.nan
    tensor = replace(FINE.tensors[0], x=x, grads=np.empty((0, x.size)))
    with started(greeting="line = json.dumps") as target:
        (trace,) = target.run(replace(FINE, tensors=(tensor,)))
    assert trace.x.tobytes() == x.tobytes()


def test_the_shortest_digits_of_a_narrow_float_read_back_as_that_float():
    with started(answering="out['x'][1] = [0.1, 10**20, '-nan']") as target:
        row = target.run(job(dtype="float32"))[0].x[1]
    np.testing.assert_array_equal(row, np.float32([0.1, 1e20, np.nan]).astype(float))


def test_declarations_become_the_offer_and_arguments_are_passed_on():
    hook = (
        "greeting['name'] = repr(hello); can['features'] = ['Momentum']; can['paths'] = ['a', 'b']"
    )
    options = Options(arguments={"fused": True}, device="cuda")
    with Executable(server(greeting=hook), options) as target:
        name, offer = target.description.name, target.description.offers["rmsprop"]
    assert name == "{'protocol': 1, 'arguments': {'fused': True}, 'device': 'cuda'}"
    assert (offer.features, offer.paths) == ({"layout", "momentum"}, ("a", "b"))
    assert (offer.dtypes, offer.declined) == (("float64",), ("float32", "float16", "bfloat16"))


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ("./no-such-program", r"(?s)status 127.*no-such-program.*not found"),
        ("true", "exited with status 0 before it answered"),
        ("yes", "'y', which is not JSON"),
        ("cat", "not a valid greeting"),
        ("cat /dev/zero", "flooded its output"),
        (" ", "needs a command"),
        (server(greeting="greeting['protocol'] = 2"), r"value 2 - at `\$.protocol`"),
        (server(greeting="greeting['error'] = 'unknown argument'"), "refused.*unknown argument"),
        (server(greeting="greeting['algorithms'] = {}"), "declares no algorithms"),
        (server(greeting="can['features'] = ['shedule']"), "did you mean 'schedule'"),
    ],
    ids=lambda text: text[-24:],
)
def test_a_process_that_does_not_start_is_a_usage_error(command, says):
    with pytest.raises(UsageError, match=says), Executable(command, Options()) as target:
        _ = target.description


@pytest.mark.parametrize(
    ("statement", "cause", "says"),
    [
        (
            "sys.exit('out of luck')",
            "crash",
            "status 1 before it answered\nits last output:\n  | out",
        ),
        ("os.kill(os.getpid(), 9)", "crash", "signal 9"),
        ("print('step 1')", "bad-answer", "'step 1', which is not JSON"),
        ("os.write(1, b'\\xff\\n')", "bad-answer", "not JSON"),
        ("print('[' * 10**5)", "bad-answer", "not a valid answer"),
        ("while True: os.write(1, b'0' * 9999)", "bad-answer", "flooded"),
        ("answer['id'] = 'other'", "bad-answer", "the id 'other'"),
        ("out['x'][1][0] = None", "bad-answer", 'as "NaN"'),
        ("out['x'][1][0] = True", "bad-answer", "$.tensors[0].x[1][0]"),
        ("out['acumulator'] = []", "bad-answer", "unknown field `acumulator`"),
        ("answer['error'] = 'too hard'", "exception", "too hard"),
        ("answer['tensors'] = []", "wrong-shape", "0 tensors, not 1"),
        ("del out['x'][0]", "wrong-shape", "x has 2 rows, not 3: the start, and"),
        ("out['accumulator'][1].pop()", "wrong-shape", "row 2 of accumulator has 2 numbers"),
    ],
)
def test_a_fault_is_named_and_fails_its_case_alone(statement, cause, says):
    with started(triggered=statement) as target:
        lost = failure(target, BAD)
        assert lost.cause == cause
        assert says in lost.message
        assert target.run(FINE)[0].x.shape == (3, 3)


def test_an_overwritten_gradient_comes_with_the_trajectory():
    with started(triggered="out['grads'] = [[0, 0, 0], None]") as target:
        assert [target.run(job)[0].overwritten for job in (BAD, FINE)] == [True, False]


def test_chatter_on_stderr_is_harmless_and_only_its_end_is_kept():
    with started(
        answering="os.write(2, b'noise\\n' * 10**6)", triggered="sys.exit('end')"
    ) as target:
        assert target.run(FINE)
        message = failure(target, BAD).message
    assert message.endswith("  | noise\n  | end")
    assert len(message) < 200


@pytest.mark.parametrize("hang", ["time.sleep(600)", "while True: os.write(2, b'.' * 999)"])
def test_a_hang_is_cut_shorter_the_second_time(hang, monkeypatch):
    monkeypatch.setattr(supervised, "LEAST_PATIENCE", 0.1)
    with started(0.3, triggered=hang) as target:
        assert "no answer in 3 s" in failure(target, BAD).message
        assert "no answer in 0.1 s" in failure(target, BAD).message
        monkeypatch.undo()
        assert target.run(FINE)


def test_a_process_that_stops_reading_cannot_block_a_large_request():
    with started(0.3, greeting="print(line(greeting), flush=True); time.sleep(600)") as target:
        assert failure(target, job(length=2**17, dtype="float64")).cause == "hang"


def test_repeated_deaths_end_only_their_own_algorithm_and_format(monkeypatch):
    with started(triggered="sys.exit(3)") as target:
        for waste in [0] * (supervised.DEATHS - 1) + [1e9, 1e9, 0]:  # quick deaths are put up with
            monkeypatch.setattr(supervised, "WASTE", waste)
            assert "not run" not in failure(target, BAD).message
        lost = failure(target, FINE)
        assert (lost.cause, "not run" in lost.message, BAD.id in lost.message) == (
            "crash",
            True,
            True,
        )
        assert target.run(job(dtype="float64", algorithm="adagrad"))


def test_a_process_that_ignores_the_end_of_its_input_is_ended(tmp_path):
    pids = tmp_path / "pids"
    command = f"trap '' TERM; sleep 600 & echo $$ $! > {pids}; ({server()}); wait"
    with Executable(command, Options()) as target:
        target.run(FINE)
    eventually(lambda: all(ended(int(pid)) for pid in pids.read_text().split()))
