"""Small reports with known contents, for the tests of what renders and gates them."""

from msgspec.structs import replace

from rmsproof.model.report import Comparison, Finding, Result, Violation
from rmsproof.render.text import CheckReport

HOSTILE = '</td><script>document.title="x"</script> ]]> `a` | *b* [c](d) \x1b[2J\x00\nPASS \ud800'

VIOLATION = Violation(
    round=2,
    coordinate=3,
    length=5,
    quantity="x",
    observed="0.75",
    lo=0.25,
    hi=0.5,
    settings={"lr": 0.1, "rho": 0.9, "eps": 1e-8},
    x=1.0,
    grads=(2.0, -3.0),
)


def result(case, status="pass", **fields):
    algorithm, dtype, family, _ = case.split("/")
    usual = {"section": "core", "tier": "required", "hunts": "A misplaced ε.", "updates": 10}
    if status in ("pass", "fail"):
        usual |= {"judged": 10, "error": 2.5, "allowed": 12.0}
    if status == "fail":
        usual |= {"cause": "outside-band", "violation": VIOLATION, "error": 4000.0}
    return Result(
        case=case, family=family, algorithm=algorithm, dtype=dtype, status=status, **usual | fields
    )


def report(*results, **fields):
    usual = {"target": "my opt.py", "dialect": "reference", "strict": False, "vectors": "1"}
    command = ("rmsproof", "check", "my opt.py")
    return CheckReport(results=results, **usual | {"command": command} | fields)


def finding(name, *cases, **fields):
    usual = {"message": "ε is inside the root", "algorithm": "rmsprop", "dtypes": ("float32",)}
    return Finding(id=name, cases=cases, **usual | fields)


PASSING = report(
    result("rmsprop/float32/epsilon/near"),
    result("rmsprop/float32/momentum/plain", section="extension"),
    result("rmsprop/float32/resume/once", "unsupported", section="behaviour"),
    result("rmsprop/float16/hazard/tiny-eps", "fail", tier="hazard", cause="not-finite"),
    result("adagrad/float32/long/constant", "unjudged"),
)

FAILING = report(
    result("rmsprop/float32/epsilon/far", "fail", violation=replace(VIOLATION, round=9)),
    result("rmsprop/float32/epsilon/near", "fail"),
    result("rmsprop/float32/zeros/all"),
    result("adagrad/float32/epsilon/near"),
    findings=(
        finding(
            "eps-inside-root",
            "rmsprop/float32/epsilon/far",
            "rmsprop/float32/epsilon/near",
            fix="write sqrt(r) + eps",
        ),
    ),
    comparisons=(
        Comparison(
            algorithm="rmsprop",
            expected=("x ← x − η·g/(√r + ε)",),
            observed=("x ← x − η·g/√(r + ε)",),
            dialects=("optax", "keras"),
        ),
    ),
    notes=("bound as rmsprop(x, grads, lr, rho, eps)",),
    versions={"numpy": "2.0"},
)

SPOILING = report(
    result(
        "rmsprop/float32/zeros/all",
        "fail",
        cause="exception",
        message=HOSTILE,
        path=HOSTILE,
        violation=None,
    ),
    target=HOSTILE,
    findings=(finding("exception", "rmsprop/float32/zeros/all", message=HOSTILE),),
    notes=(HOSTILE,),
    versions={HOSTILE: HOSTILE},
    command=("rmsproof", "check", HOSTILE),
)
