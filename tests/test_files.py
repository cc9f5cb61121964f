"""Files as people save them give the clean result, or a message that names the cause."""

import json
import math
import os
import stat
from typing import Any, Literal

import msgspec
import pytest

from catalogued import DEVIATIONS, RULE_OF
from rmsproof.errors import UsageError
from rmsproof.io.files import STANDARD_OUTPUT, read_json, write_atomically, write_json
from rmsproof.model.dialect_files import dialect_bytes, read_dialect
from rmsproof_spec.dialects import DIALECTS, Convention, Declared, Dialect


class Inner(msgspec.Struct):
    weight_decay: float = 0.0


class Sample(msgspec.Struct, omit_defaults=True):
    version: Literal[1] = 1
    dtype: Literal["float32", "float64"] | None = None
    values: list[float] = []
    exact: str | list[str] = ""
    names: tuple[str, ...] = ()
    count: int = 0
    flag: bool = False
    inner: list[Inner] = []
    options: dict[str, bool | float] = {}
    free: Any = None


@pytest.fixture
def saved(tmp_path):
    def save(content, name="file.json"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('\ufeff{\r\n"count": 3\r\n}\r\n', Sample(count=3)),
        ('{"DType": " Float32", "VERSION": "1"}', Sample(dtype="float32")),
        ('{"inner": [{"Weight-Decay": "1e-2"}]}', Sample(inner=[Inner(0.01)])),
        (
            '{"values": [1, "1/4", "0x1.8p1", "−2", "-inf"]}',
            Sample(values=[1, 0.25, 3, -2, -math.inf]),
        ),
        ('{"version": 1.0, "count": 7.0}', Sample(count=7)),
        ('{"options": {"a": "TRUE", "b": "0.5"}}', Sample(options={"a": True, "b": 0.5})),
        ('{"count": "7", "flag": "True"}', Sample(count=7, flag=True)),
        ('{"exact": 0.10000000000000000000001}', Sample(exact="0.10000000000000000000001")),
        ('{"exact": [1e-400, 2]}', Sample(exact=["1e-400", "2"])),
        ('{"names": "one", "$schema": "s.json"}', Sample(names=("one",))),
        ('{"free": {"A": [1, 2.50, "3"]}}', Sample(free={"A": [1, 2.5, "3"]})),
    ],
)
def test_what_is_forgiven(saved, text, expected):
    assert read_json(saved(text), Sample) == expected


def test_zero_keeps_its_sign_and_nan_is_read(saved):
    *zeros, nan = read_json(saved('{"values": [-0, "-0.0", 0, NaN]}'), Sample).values
    assert [math.copysign(1, zero) for zero in zeros] == [-1, -1, 1]
    assert math.isnan(nan)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"valeus": []}', "unknown key 'valeus'; did you mean 'values'"),
        ('{"inner": [{"weightdecay": 1}]}', r"inner\[0\]: unknown key .* mean 'weight_decay'"),
        ('{"dtype": "float23"}', "dtype: unknown value 'float23'; did you mean 'float32'"),
        ('{"count":1,"count":2}', "'count' is given twice"),
        ('{"count": 1, "Count": 2}', "'count' is given twice"),
        ('{"added": 0, "version": 2}', "version: unknown value '2'; expected one of 1"),
        ('{"values": [1, "1,5"]}', r"values\[1\]: .*'1,5'"),
        ('{"values": [1e400]}', "too large for a float64"),
        ('{"values": [1e999999999]}', "exponent may be at most"),
        ('{"values": [1e-999999999]}', "exponent may be at most"),
        ('{"count": ' + "9" * 5000 + "}", "at most 4000 characters"),
        ('{"count": 1.5}', r"Expected `int`.*count"),
        ('{"free": ' + "[" * 40 + "1e0" + "]" * 40 + "}", "nested at most 32 deep"),
        ("[" * 1_000_000, "nested at most 32 deep"),
        ('{\n"count": 1,\n}', "not valid JSON at line [23]"),
        ("", "found the end of the file"),
        ('{"count": 1}'.encode("utf-16"), "save it as UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_refused(saved, content, message):
    with pytest.raises(UsageError, match=f"file.json: .*{message}"):
        read_json(saved(content), Sample)


def test_a_file_past_the_size_limit_is_refused_unread(saved):
    path = saved("")
    os.truncate(path, 2**30)
    with pytest.raises(UsageError, match="at most 256 MiB"):
        read_json(path, Sample)


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(UsageError, match="cannot read"):
            read_json(path, Sample)


def test_our_own_files_take_the_fast_path(saved, monkeypatch):
    value = Sample(values=[0.1, 1e-300], inner=[Inner()])
    monkeypatch.setattr("rmsproof.io.typed.parse_json", None)
    assert read_json(saved(msgspec.json.format(msgspec.json.encode(value))), Sample) == value


def test_a_failed_write_leaves_the_old_file_and_no_draft(saved, monkeypatch):
    path = saved("old")

    def full(self, content):
        self.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(type(path), "write_bytes", full)
    with pytest.raises(UsageError, match="No space"):
        write_atomically(path, b"new")
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_writing_keeps_links_modes_and_pipes(saved, tmp_path):
    path, link, pipe = saved("old"), tmp_path / "link", tmp_path / "pipe"
    path.chmod(0o600)
    link.symlink_to(path)
    write_atomically(link, b"new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o600)
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, b"through")
        assert reader.read() == b"through"
    with pytest.raises(UsageError, match="Is a directory"):
        write_atomically(tmp_path, b"")


def test_json_output_is_valid_whatever_it_holds(capsysbinary):
    write_json(STANDARD_OUTPUT, {"ε": [math.nan, math.inf, "\ud800"]})
    assert json.loads(capsysbinary.readouterr().out) == {"ε": [None, None, "?"]}


# ---- Dialects


def everything():
    for deviation in DEVIATIONS.values():
        change = Declared(deviation.name, deviation.constant and deviation.constant.example)
        conventions = {RULE_OF[deviation.name].name: Convention(deviations=(change,))}
        yield Dialect('"ε"\n\\\x7f', conventions)


@pytest.mark.parametrize("suffix", ["json", "toml"])
def test_every_dialect_and_deviation_survives_a_file(tmp_path, suffix):
    for dialect in (*DIALECTS.values(), *everything()):
        path = tmp_path / f"d.{suffix}"
        path.write_bytes(dialect_bytes(path, dialect))
        assert read_dialect(path) == dialect


def test_a_typed_dialect(saved):
    text = (
        '\ufeffversion = 1\r\nname = "mine"\r\n[RMSProp]\r\nEpsilon = "Inside"\r\nstart = "0.1"\r\n'
    )
    text += 'deviations = [{name = "EPS_Fixed", value = 1e-7}]\r\n'
    expected = Convention(epsilon="inside", start=0.1, deviations=(Declared("eps-fixed", 1e-7),))
    assert read_dialect(saved(text, "d.TOML")).conventions["rmsprop"] == expected


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("", "declares none of rmsprop, adagrad"),
        ("rmsprop.start = -1", "start: must not be negative"),
        ("rmsprop.start = nan", "start: expected a finite number"),
        ("rmsprop.defaults.rho = 1", "defaults.rho: must be"),
        ("adagrad.centered = true", "adagrad: has no centring"),
        ('rmsprop.deviations = [{name = "eps-flor"}]', "did you mean 'eps-floor'"),
        ('rmsprop.deviations = [{name = "eps-fixed"}]', "needs a value"),
        ('rmsprop.deviations = [{name = "eps-fixed", value = -1}]', "must not be negative"),
        ('rmsprop.deviations = [{name = "eps-floor", value = 1}]', "takes no value"),
        ('rmsprop.deviations = [{name = "narrow-state", value = 7}]', r"24 \(float32\)"),
        ('adagrad.deviations = [{name = "accumulator-cancels"}]', "only for rmsprop"),
        ('rmsprop.deviations = [{name = "eps-floor"}, {name = "eps-twice"}]', "exclude each other"),
        ("rmsprop.start = ", "not valid TOML"),
    ],
)
def test_a_dialect_that_means_nothing_is_refused(saved, body, message):
    with pytest.raises(UsageError, match=message):
        read_dialect(saved(f'version = 1\nname = "d"\n{body}\n', "d.toml"))
