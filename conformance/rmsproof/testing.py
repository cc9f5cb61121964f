"""The suite as pytest tests. It is imported by name, so other projects' runs never load it."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest
from msgspec.structs import replace

from rmsproof_spec import DomainError
from rmsproof_spec.formats import FormatName
from rmsproof_spec.rules import Algorithm

from .conform.baseline import compared, read_baseline
from .conform.checking import check_target, rules_to_check
from .conform.crossing import families_for
from .conform.omissions import outside_the_dialect, why_nothing
from .conform.opening import opened
from .conform.precision import formats_to_check
from .conform.request import commands, completed, project_request
from .errors import UsageError
from .model.foreign import Implementation
from .model.job import Target
from .model.options import Asked, Options, Trait, from_keywords
from .model.report import Report
from .render.summary import findings_by_case, some
from .targets import open_target

FamilyKey = tuple[Algorithm, FormatName, str]


def conformance_tests(
    target: Implementation = None,
    algorithm: str | Iterable[str] | None = None,
    dtype: object = None,
    dialect: str | Path | None = None,
    **keywords: object,
) -> Callable[..., None]:
    """A test for each algorithm, format and family. Assign it to a name that starts with `test`.

    The keywords are those of `rmsproof.check`, and `baseline`, `timeout` and `command`, which is
    `--exec`. `[tool.rmsproof]` supplies what is left out. A callable or class runs in this process,
    and a TARGET string in its own.
    """
    by_name = isinstance(target, str | os.PathLike | None)
    name = target and os.fspath(target) if by_name else _target_string(target)
    keywords |= {"target": name, "algorithm": algorithm, "dtype": dtype, "dialect": dialect}
    asked = from_keywords(keywords, lacking=Trait.SELECTS | Trait.REPORT)
    with _plain_errors():
        suite = _Suite(asked, project_request(), None if by_name else target)
    tests = [pytest.param(family, id="-".join(family)) for family in suite.families]
    for name, reason in suite.outside.items():
        tests.append(pytest.param(None, id=name, marks=pytest.mark.skip(reason=reason)))

    @pytest.mark.parametrize("family", [*tests, pytest.param(None, id="verdict")])
    def test(family: FamilyKey | None, request: pytest.FixtureRequest) -> None:
        request.config.add_cleanup(suite.resources.close)
        items: list[Any] = request.session.items
        selected = (i.callspec.params["family"] for i in items if getattr(i, "obj", None) is test)
        with _plain_errors():
            suite.judge(family, filter(None, selected)) if family else suite.conclude()

    return test


def _target_string(implementation: Implementation) -> str:
    """How the command line would name a function, class or module; in <> if it cannot."""
    name = getattr(implementation, "__name__", "")
    is_module = isinstance(implementation, ModuleType)
    home = (
        implementation if is_module else sys.modules.get(getattr(implementation, "__module__", ""))
    )
    if home is None or not (is_module or getattr(home, name, None) is implementation):
        return f"<{name}>"
    file = getattr(
        home, "__file__", None
    )  # a lone file may be on pytest's path and not the shell's
    place = os.path.relpath(file) if file and not home.__package__ else home.__name__
    return place if is_module else f"{place}:{name}"


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (UsageError, DomainError) as error:
        raise pytest.fail.Exception(f"rmsproof: {error}", pytrace=False) from None


def _judged(report: Report) -> bool:
    return not why_nothing(report.results)


class _Suite:
    """One family is too little to diagnose from, so each format is checked whole, and once."""

    def __init__(self, asked: Asked, project: Asked, implementation: object) -> None:
        request = completed(asked, project)
        self.implementation = implementation
        self.options, self.resources = Options.of(request), ExitStack()
        self.baseline = read_baseline(self.options.baseline) if self.options.baseline else None
        self.check = cache(self._check)
        nameable = implementation is None or "<" not in request["target"]
        self.commands = commands(request, self.options, bool(project)) if nameable else {}
        with self._open() as target:
            rules, self.unchecked = rules_to_check(target, self.options)
            offers = target.description.offers
            self.outside = outside_the_dialect(target.description, self.options)
        listed = (
            (rule.name, dtype, family)
            for rule in rules
            for dtype in formats_to_check(offers[rule.name], self.options)
            for family in families_for(rule, dtype, offers[rule.name].features, self.options)
        )
        self.families: list[FamilyKey] = list(dict.fromkeys(listed))

    def _open(self) -> Target:
        if self.implementation is None:
            return opened(self.options)
        return open_target(self.implementation, self.options)

    @cached_property
    def target(self) -> Target:
        return self.resources.enter_context(self._open())

    def _check(self, algorithm: Algorithm | None = None, dtype: FormatName | None = None) -> Report:
        options = self.options
        if algorithm and dtype:
            options = replace(options, algorithms=(algorithm,), dtypes=(dtype,))
        report = replace(check_target(self.target, options), **self.commands)
        return compared(report, self.baseline) if self.baseline else report

    def _part(self, family: FamilyKey) -> Report:
        """One family's results, with the diagnosis of the check that they come from."""
        # A baseline names the findings of a whole run, and so is compared with nothing less.
        whole = self.check() if self.baseline else self.check(*family[:2])
        results = tuple(r for r in whole.results if (r.algorithm, r.dtype, r.family) == family)
        return replace(whole, results=results, drift=(), advice=(), skipped=())

    def judge(self, family: FamilyKey, selected: Iterable[FamilyKey]) -> None:
        report = self._part(family)
        results = report.results
        if report.failures:
            causes = findings_by_case(report)
            findings = {finding: None for result in report.failures for finding in causes(result)}
            comparisons = tuple(c for c in report.comparisons if c.algorithm == family[0])
            report = replace(report, findings=tuple(findings), comparisons=comparisons)
            named = some(finding.id for finding in findings)
            pytest.fail(f"{named}\n{report}".lstrip(), pytrace=False)
        if known := some(result.known for result in results if result.known):
            pytest.xfail(known)
        if self.options.dtypes and report.unchecked:
            raise UsageError(f"not checked: {report.unchecked}")
        if hazards := some(result.case.rpartition("/")[2] for result in report.hazards):
            pytest.xfail(f"hazard: {hazards}")
        if not _judged(report):
            why = some(f"{r.status}: {r.message or why_nothing([r])}" for r in results)
            if not any(_judged(self._part(other)) for other in selected):
                raise UsageError(f"nothing was judged in any selected test; here, {why}")
            if not any(result.status == "pass" for result in results):
                pytest.skip(why)

    def conclude(self) -> None:
        """Fail for all that no single family is to blame for."""
        if self.baseline and not self.check().passed:
            pytest.fail(str(self.check()), pytrace=False)
        formats = dict.fromkeys(family[:2] for family in self.families)
        empty = [d for d in self.options.dtypes if all(d != dtype for _, dtype in formats)]
        if reasons := self.unchecked + [f"there are no {dtype} vectors" for dtype in empty]:
            raise UsageError(f"not checked: {'; '.join(reasons)}")
        if not formats:
            raise UsageError("nothing was judged: there are no cases")
        for algorithm in dict.fromkeys(pair[0] for pair in formats if not self.baseline):
            whys = [self.check(*pair).unchecked for pair in formats if pair[0] == algorithm]
            if all(whys):
                raise UsageError(f"nothing was judged: {some(whys)}")
