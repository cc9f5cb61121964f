"""The mutation score of the specification: which edits to it does `make verify` notice?

Each edit is loaded in a fork, and meets a part of `make verify`: the oracles that run the function which
it is in, on a sample of the gradients, and then the theorems that it can have changed. What that part
notices, the whole does. With arguments, only the files whose names contain one of them are edited.
"""

import ast
import gc
import importlib
import multiprocessing
import signal
import sys
import time
from collections import Counter, defaultdict
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path

import numpy as np
from spec_edits import edits
from spec_survivors import EQUIVALENT, NOT_PROVED

SPEC = Path(__file__).resolve().parents[1] / "spec"
PACKAGE = SPEC / "rmsproof_spec"
FILES = [
    *sorted(PACKAGE.glob("rules/*.py")),
    PACKAGE / "formats.py",
    *(PACKAGE / f"band/{name}.py" for name in ("intervals", "rounding", "bounds", "witness")),
]
ORACLES = ("spacing", "ends", "operations", "verdicts", "declarations", "every_input")
LIBRARIES = ("gmpy2", "ml_dtypes", "mpmath", "msgspec", "sympy")
THEOREMS = ()  # among the keys of the oracles' checks, and last
STRIDE = 251
SECONDS = 120  # an edit that takes longer counts as not noticed
OUTCOMES = ("no longer runs", "an oracle", "a theorem", "equivalent", "not proved", "unexplained")


def forked(function, *arguments):
    """The result, from a process that has the libraries and imports the specification afresh."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def work():
        signal.alarm(SECONDS)
        np.seterr(all="ignore")
        sender.send(function(*arguments))

    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        return None
    finally:
        process.join()


def checks(oracle):
    return [check for _, check in importlib.import_module(oracle).checks(STRIDE)]


def stated():
    """Each theorem, with a hash of its statement and of what the rules make of the quantities in it."""
    from rmsproof_spec.proofs import theorems
    from rmsproof_spec.proofs.optimizer import Quantity
    from rmsproof_spec.proofs.terms import parts, t

    @cache
    def meaning(optimizer):
        first = optimizer.begun(optimizer.inputs)[1]
        later = (optimizer.term(name, t).later() for name in (*first, "step"))
        return (*first.values(), *later)

    for theorem in theorems().values():
        claims = (*theorem.hypotheses, *theorem.statement)
        runs = {meaning(v.optimizer) for v in parts(*claims) if isinstance(v, Quantity)}
        yield theorem, hash((claims, frozenset(runs)))


def survey():
    """With no edit: the checks that run each function, cheapest first; and each theorem's statement."""
    called, users = set(), defaultdict(list)

    def note(frame, event, _):
        if event == "call":
            code = frame.f_code
            called.add((code.co_filename, code.co_qualname.partition(".<locals>")[0]))

    sys.setprofile(note)
    every = {(name, k): check for name in ORACLES for k, check in enumerate(checks(name))}
    on_import, costs = set(called), []
    for key, check in every.items():
        called.clear()
        start = time.process_time()
        check()
        costs.append((time.process_time() - start, key, set(called)))
    called.clear()
    statements = {statement for _, statement in stated()}
    sys.setprofile(None)
    for _, key, functions in [*sorted(costs), (0, THEOREMS, called)]:
        for function in {None, *functions} - on_import:
            users[function].append(key)
    return dict(users), statements


def noticed(path, tree, keys, statements):
    """What notices the edit first, and which check that is."""
    code, original = (
        compile(ast.fix_missing_locations(tree), path, "exec"),
        SourceFileLoader.get_code,
    )
    SourceFileLoader.get_code = lambda self, name: (
        code if self.path == str(path) else original(self, name)
    )
    listed = cache(checks)
    for key in keys:
        try:
            if key != THEOREMS:
                listed(key[0])[key[1]]()
            elif breaks_a_theorem(statements):
                return "a theorem", None
        except AssertionError:
            return "an oracle", key
        except Exception:
            return "no longer runs", key
    return None


def breaks_a_theorem(statements):
    from rmsproof_spec.proofs.checking import proved

    return any(proved(v).failure for v, statement in stated() if statement not in statements)


def explained(title):
    for outcome, reasons in (("equivalent", EQUIVALENT), ("not proved", NOT_PROVED)):
        if any(title in titles for titles in reasons.values()):
            return outcome
    return "unexplained"


def main():
    sys.path[:0] = [str(SPEC), str(SPEC / "oracles")]
    for library in LIBRARIES:
        importlib.import_module(library)
    users, statements = forked(survey)
    gc.freeze()
    print(f"| file | edits | {' | '.join(OUTCOMES)} |\n|{' --- |' * (2 + len(OUTCOMES))}")
    total = Counter()
    for path in FILES:
        if sys.argv[1:] and not any(
            part in str(path.relative_to(PACKAGE)) for part in sys.argv[1:]
        ):
            continue
        counts = Counter()
        for edit in edits(path.read_text("utf-8")):
            title = f"{edit.function or path.stem}: {edit.text}"
            keys = users.get((str(path), edit.function), users[None])
            outcome, key = forked(noticed, path, edit.tree, keys, statements) or (
                explained(title),
                None,
            )
            if (
                key
            ):  # the next edit is a neighbour, and the same check is the likeliest to notice it
                keys.insert(0, keys.pop(keys.index(key)))
            if outcome == "unexplained":
                print(f"survives: {title}", file=sys.stderr, flush=True)
            counts[outcome] += 1
        total += counts
        print(row(f"`{path.relative_to(PACKAGE)}`", counts), flush=True)
    print(row("all", total))
    return total["unexplained"] > 0


def row(name, counts):
    return f"| {name} | {counts.total()} | {' | '.join(str(counts[o]) for o in OUTCOMES)} |"


if __name__ == "__main__":
    sys.exit(main())
