"""Hold the band and the judge to independent oracles: `python spec/oracles`."""

import sys

import declarations
import ends
import every_input
import numpy as np
import operations
import spacing
import verdicts

ORACLES = (spacing, ends, operations, verdicts, declarations, every_input)


def main():
    failures = 0
    for oracle in ORACLES:
        compared = 0
        for title, check in oracle.checks():
            try:
                with np.errstate(all="ignore"):
                    compared += check()
            except AssertionError as failure:
                print(f"FAILED: {title}: {failure}")
                failures += 1
        print(f"{oracle.__name__}: {compared:,} {oracle.UNIT}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
