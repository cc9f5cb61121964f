"""Recognising a row-wise target that was checked element by element."""

from rmsproof_spec.deviations import Formula
from rmsproof_spec.rules import ADAGRAD, ROWWISE_ADAGRAD, Rule

from ..model.job import Target, TargetFailure, Unsupported
from ..model.outcome import Outcome, sighting
from ..model.report import Finding, Result
from ..model.trial import Part, Trial
from ..vectors import store


def misnamed(target: Target, rule: Rule, failures: list[Result]) -> Finding | None:
    """The one finding, if these failures of AdaGrad come from code that is right row by row."""
    plain = [result for result in failures if result.section == "core"]
    if rule is not ADAGRAD or not plain or target.description.offers[rule.name].declared:
        return None
    file = store.load(ROWWISE_ADAGRAD.name, plain[0].dtype)
    assert file
    case = next(vector.case() for vector in file.vectors if "/mixed/" in vector.id)
    trial, path = Trial((Part(case),)).in_rows(), plain[0].path
    try:
        seen = sighting(trial.parts[0], target.run(trial.job(path))[0])
    except (TargetFailure, Unsupported):
        return None
    if Outcome(trial, path, (seen,)).result(Formula(ROWWISE_ADAGRAD)).status != "pass":
        return None
    return Finding(
        id="row-wise",
        message="this is row-wise AdaGrad: the elements of a row share one accumulator",
        fix=f"if that is meant, check it with --algorithm {ROWWISE_ADAGRAD.name}",
        algorithm=rule.name,
        dtypes=tuple(dict.fromkeys(result.dtype for result in failures)),
        cases=tuple(dict.fromkeys(result.case for result in failures)),
    )
