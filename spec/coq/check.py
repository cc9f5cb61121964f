"""Check the Coq proofs against today's code: `python spec/coq/check.py BUILD_FOLDER`."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from generate import generated

PROOFS = ("Trajectory", "Rules", "Epsilon", "Rounding")  # each after those that it imports

# The standard library's real numbers rest on these.
STANDARD_AXIOMS = {
    "ClassicalDedekindReals.sig_forall_dec",
    "ClassicalDedekindReals.sig_not_dec",
    "Classical_Prop.classic",
    "FunctionalExtensionality.functional_extensionality_dep",
}


def compile_module(build: Path, name: str, source: str) -> str:
    (build / f"{name}.v").write_text(source, "utf-8")
    command = ["coqc", "-q", "-Q", ".", "Rmsproof", f"{name}.v"]
    run = subprocess.run(command, cwd=build, capture_output=True, encoding="utf-8")
    if run.returncode:
        sys.exit(f"{run.stderr}FAILED: Coq does not accept {name}.v")
    return run.stdout


def axioms(build: Path, theorems: list[str]) -> set[str]:
    """All that the theorems assume, which includes any lemma that was only admitted."""
    source = f"""
        From Rmsproof Require {" ".join(PROOFS)}.
        Definition everything := ({", ".join(f"@{name}" for name in theorems)}).
        Print Assumptions everything.
    """
    _, *lines = compile_module(build, "Assumptions", source).splitlines()
    return {line.split()[0] for line in lines if line[:1].strip()}


def main(build: Path) -> None:
    if not shutil.which("coqc"):
        print("error: this needs Coq and Flocq (Debian's coq and libcoq-flocq)", file=sys.stderr)
        sys.exit(2)
    build.mkdir(parents=True, exist_ok=True)
    compile_module(build, "Generated", generated())
    theorems = []
    for name in PROOFS:
        source = Path(__file__).with_name(f"{name}.v").read_text("utf-8")
        compile_module(build, name, source)
        proved = re.findall(r"^\s*Theorem\s+(\w+)", source, re.MULTILINE)
        print(f"{name}.v: {', '.join(proved)}", flush=True)
        theorems += [f"{name}.{theorem}" for theorem in proved]
    if unknown := axioms(build, theorems) - STANDARD_AXIOMS:
        sys.exit(f"FAILED: the proofs assume {', '.join(sorted(unknown))}")
    print(f"Coq proves {len(theorems)} theorems, with no axiom beyond its standard library's.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
