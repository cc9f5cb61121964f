"""The designed families that the golden vectors are built from.

A family asks for more than a narrow format can give. The builder keeps the coordinates and rounds
that the format can be held to, so each format is tried up to its own edges.
"""

import math
from collections.abc import Iterator
from itertools import product

from msgspec.structs import replace

from rmsproof_spec.formats import FLOAT16, FLOAT32
from rmsproof_spec.rules import CORE_RULES

from .drafting import CaseBuilder, Draft, Family, spread
from .hazards import hazards
from .settings import settings

LONG = 4200  # rounds: past 2¹²


def worked_example(b: CaseBuilder) -> Iterator[Draft]:
    yield Draft("two-rounds", [[2, 2]])


def empty(b: CaseBuilder) -> Iterator[Draft]:
    yield Draft("no-rounds", [[], [], []], x=[1.5, 0, -3])


def mixed(b: CaseBuilder) -> Iterator[Draft]:
    histories = [*(b.varied(3) for _ in range(11)), [0, 0, b.value()], [b.value(), 0, b.value()]]
    yield Draft("three-rounds", histories, lr=0.3, rho=0.75, eps=0.3, x=b.values(13, -4))


def zeros(b: CaseBuilder) -> Iterator[Draft]:
    x = [0, *map(b.value, spread(2 - b.top, b.top - 1, 8)), 1, -3]
    yield Draft("throughout", [[0, -0.0, 0]] * len(x), x=x)
    yield Draft("least-eps", [[0, 0], [0, 1]], eps=4 * b.fmt.tiny)
    hits = ("100001", "010010", "001101", "000001", "101010", "110000")
    for name, rho, eps in (("sparse", 0.9, None), ("sparse-large-eps", 0.5, 0.5)):
        yield Draft(name, [[b.value(1) * int(h) for h in row] for row in hits], rho=rho, eps=eps)
    yield Draft("whole-rounds", [[0, b.value(1), 0, 0, b.value()] for _ in range(3)], rho=0.75)
    yield Draft("long-silence", [[b.value(3), *[0] * 13, b.value()] for _ in range(2)])


def signs(b: CaseBuilder) -> Iterator[Draft]:
    patterns = list(product((1, -1), repeat=3))
    histories = [[s * abs(g) for s, g in zip(p, b.varied(3), strict=True)] for p in patterns]
    yield Draft("every-pattern", histories, x=[0.0625, -0.0625] * 4)
    yield Draft("all-positive", [[abs(g) for g in b.varied(3)] for _ in range(3)], x=0.25)
    yield Draft("all-negative", [[-abs(g) for g in b.varied(3)] for _ in range(3)], x=-0.25)


def gradient_range(b: CaseBuilder) -> Iterator[Draft]:
    edge = b.top // 2  # of the gradients whose squares the format holds
    middle = range(max(-edge, -40), min(edge, 24))
    yield Draft("each-binade", [b.values(2, e) for e in middle], lr=1, rho=0.5)
    whole = [b.values(3, e) for e in spread(3 - edge, edge - 1, 24)]
    yield Draft("whole", whole, lr=0.5, rho=0.5, eps=2.0**-edge)
    largest = [[sign * 2.0**edge * share] for sign, share in ((1, 1.875), (-1, 1.75), (1, 1))]
    yield Draft("largest", largest, lr=0.5, rho=0.5)


def parameter_range(b: CaseBuilder) -> Iterator[Draft]:
    for e in spread(8 - b.top, b.top - 8, 5):  # η follows x, so that x does not drown the step
        histories = [b.values(2) for _ in range(4)]
        yield Draft(f"near-2^{e}", histories, lr=math.ldexp(1.3, e), rho=0.5, x=b.values(4, e))
    x = list(map(b.value, (*spread(2 - b.top, b.top - 1, 9), *range(-4, 11))))
    yield Draft("fixed-lr", [b.varied(2) for _ in x], lr=0.7, x=x)
    yield Draft("zero-crossing", [[1, 1, -1], [-1, -1, 1]], lr=0.5, rho=0.5, x=[0.75, -0.75])


def epsilon(b: CaseBuilder) -> Iterator[Draft]:
    if "eps" not in b.rule.settings:
        return
    for eps in (1e-100, 1e-16, 1e-12, 1e-10, 1e-8, 1e-5, 1e-3, 0.1, 1, 30):
        sizes = [*(eps * 2.0**e for e in (-10, -3, 0, 2, 5, 12)), math.sqrt(eps), 1]
        yield Draft(f"{eps:g}", [b.near(size, 3) for size in sizes], lr=0.25, rho=0.75, eps=eps)


def rho(b: CaseBuilder) -> Iterator[Draft]:
    if "rho" not in b.rule.settings:
        return
    decimal = {f"{r:g}": r for r in (0, 1e-13, 1e-4, 0.1, 0.3, 0.5, 0.9, 0.95, 0.99, 0.999, 0.9999)}
    dyadic = {f"1-2^-{n}": 1 - 2.0**-n for n in (4, 8, 11, 20, 45)}
    for name, value in (decimal | dyadic).items():
        rising, falling = ([b.value(e) for e in order] for order in ((0, 2, 4, 6), (6, 4, 2, 0)))
        yield Draft(name, [rising, falling, b.values(4, 3), b.values(4, 1)], rho=value)


def learning_rate(b: CaseBuilder) -> Iterator[Draft]:
    for lr in (1e-9, 1e-5, 1e-3, 0.01, 2**-4, 1, 2, 3, 1000):
        yield Draft(f"{lr:g}", [b.varied(3) for _ in range(4)], lr=lr, rho=0.5 if lr > 1 else 0.9)


def schedule(b: CaseBuilder) -> Iterator[Draft]:
    rates = {
        "warm-up": [0.01, 0.02, 0.04, 0.08, 0.16, 0.16],
        "one-drop": [0.5, 0.5, 0.5, 0.5, 0.05, 0.05],
        "zigzag": [0.25, 2, 0.03, 1, 0.25, 0.7],
        "slight": [0.1 + 1e-5 * t for t in range(6)],
    }
    for name, lr in rates.items():
        yield Draft(name, [b.varied(6) for _ in range(3)], lr=lr, rho=0.75)


def spike(b: CaseBuilder) -> Iterator[Draft]:
    high, low = (6, -2) if b.fmt is FLOAT16 else (10, -7)
    early = [b.value(high), *b.values(39, low)]
    late = [*b.values(8, low), b.value(high), *b.values(31, low)]
    yield Draft("forgetting", [early, late], rho=0.5)
    drops = [[100, 0.01], [100, 0.25], [-96, 0.5], [b.value(high), b.value(low)]]
    for name, value in (("no-memory", 0), ("short-memory", 2**-10)):
        if "rho" in b.rule.settings or (value == 0 and not b.decays):
            yield Draft(name, drops, lr=1, rho=value)


def constant(b: CaseBuilder) -> Iterator[Draft]:
    yield Draft("worked-example", [[2], [-1.3]], rounds=64)


def long(b: CaseBuilder) -> Iterator[Draft]:
    # Signs that alternate keep x small, so that it does not drown the late steps.
    first, second = ([abs(g) for g in b.varied(3)] for _ in range(2))
    histories = [[8, *first, *(-g for g in first)], [1, *second, *(-g for g in second)]]
    histories[1][2] = histories[1][5] = 0
    wide = b.fmt.precision >= FLOAT32.precision
    rounds = LONG if b.rule in CORE_RULES else LONG // 4
    draft = Draft("periodic", histories, 0.25, 0.999 if wide else 0.5, rounds=300, period=6)
    yield replace(draft, rounds=rounds) if wide else draft
    yield replace(draft, name="scheduled", lr=[0.1, *[0.2, 0.1, 0.3] * 2], rho=0.9 if wide else 0.5)


def given_accumulator(b: CaseBuilder) -> Iterator[Draft]:
    if "start" not in b.rule.options:  # then the accumulator is not all that a round depends on
        return
    edge = b.top // 2
    exponents = list(spread(3 - edge, edge - 2, 12))
    for name, shift in (("comparable", 0), ("dominant", -4), ("negligible", 1)):
        start = [0, *(abs(b.value(2 * e - 4 * shift * (shift > 0))) for e in exponents)]
        histories = [[b.value()], *([b.value(e + shift)] for e in exponents)]
        yield Draft(name, histories, lr=0.5, accumulator=start)
    yield Draft("zero-gradient", [[0], [0]], accumulator=[1.5, 100], x=[1, -2])


def exact_arithmetic(b: CaseBuilder) -> Iterator[Draft]:
    # With √r lost beside ε, and η and g powers of two, the model leaves only the division to err.
    # The step then lies just below a power of two, where an ulp of x is smallest.
    e = 9 if b.fmt is FLOAT16 else b.fmt.precision + 4
    for ulps in (1, 3, 10):
        histories = [[0.125], [-0.125], *([b.value(-3)] for _ in range(4))]
        eps = math.ldexp(1 + 2 * ulps * b.fmt.u, e)
        yield Draft(f"division-{ulps}", histories, lr=2.0**e, rho=0.5, eps=eps)
    histories = [[b.value(2)] for _ in range(32)]
    yield Draft("root", histories, lr=1, rho=0.75, eps=2.0 ** max(2 - b.top, -80))


def everyday(b: CaseBuilder) -> Iterator[Draft]:
    for name, lr, value, eps in (
        ("slow", 0.01, 0.99, 1e-8),
        ("fast", 0.001, 0.9, 1e-7),
        ("large-eps", 0.045, 0.9, 1.0),
    ):
        histories = [[g * scale for g in b.varied(12)] for scale in (2, 1, 0.1, 1e-3)]
        yield Draft(name, histories, lr=lr, rho=value, eps=eps, x=b.values(4, -7))


FAMILIES: dict[str, Family] = {
    "worked-example": Family("Any gross departure from the rule.", worked_example),
    "empty": Family("A run of no rounds that fails, or loses the start.", empty),
    "mixed": Family("A result that depends on the position or the length.", mixed),
    "zeros": Family("0/0, hidden weight decay, and no decay while the gradient is zero.", zeros),
    "signs": Family("A sign that is flipped or lost, and hidden momentum.", signs),
    "gradient-range": Family("Clipping, thresholds and narrower arithmetic.", gradient_range),
    "parameter-range": Family(
        "A step that depends on x, or an x held too narrowly.", parameter_range
    ),
    "epsilon": Family("An ε that is inside the root, a floor, absent or hard-coded.", epsilon),
    "rho": Family("A ρ that is swapped, clamped or hard-coded, and bias correction.", rho),
    "settings": Family("A setting that is swapped, clamped, hard-coded or misused.", settings),
    "learning-rate": Family("An η that is ignored, inverted or accumulated.", learning_rate),
    "schedule": Family("A schedule that is ignored or read a round off.", schedule),
    "spike": Family("An accumulator that cancels, or forgets at the wrong rate.", spike),
    "constant": Family("Hidden centring or decay, and rounding that piles up.", constant),
    "long": Family("Drift, resets and counters that show only after many rounds.", long),
    "given-accumulator": Family(
        "A kernel that misreads or misstores its state.", given_accumulator
    ),
    "exact-arithmetic": Family("A step that is biased by a few roundoffs.", exact_arithmetic),
    "everyday": Family("A fault that shows only at common settings.", everyday),
    "hazard": Family(
        "A setting or an intermediate that the format cannot hold.", hazards, "hazard"
    ),
}
