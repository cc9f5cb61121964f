"""A run's tensors by name, from arrays or from pytrees: nested mappings, lists and tuples."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from ..errors import UsageError
from ..model.foreign import Tree

Entries: TypeAlias = dict[str, Any]  # one tensor's arrays and settings


def from_arrays(**given: object) -> dict[str, Entries]:
    """Each of `given` is for all tensors, or is a tree like `x`."""
    tensors: dict[str, Entries] = {}
    for path, entries in _leaves((), given):
        if tensors.setdefault(name := ".".join(path) or "x", entries) is not entries:
            raise UsageError(f"x: two tensors would have the name {name!r}")
    return tensors


def _leaves(path: tuple[str, ...], given: Entries) -> Iterator[tuple[tuple[str, ...], Entries]]:
    x, grads = given["x"], given["grads"]
    listed = isinstance(x, list | tuple) and isinstance(grads, list | tuple)
    if listed and len(x) != len(grads) and len(x) and _is_tree(x[0]):  # a tree for each round
        x = _by_branch(x, "x")
        given = given | {"x": x, "grads": _by_branch(grads, "grads")}
    elif listed and len(x) == len(grads) and _is_tree(x):
        x = _branches(x)
    if not isinstance(x, Mapping):
        if trees := [entry for entry, value in given.items() if isinstance(value, Mapping)]:
            given = _branch(given, "x", {"x"}, trees)
        yield path, given
        return
    trees = [entry for entry, value in given.items() if entry != "lr" and _is_tree(value)]
    trees += ["lr"] if isinstance(given.get("lr"), Mapping) else []  # a list is a schedule
    for key in x:
        yield from _leaves((*path, str(key)), _branch(given, key, set(x), trees))


def _branch(given: Entries, key: object, keys: set[object], trees: list[str]) -> Entries:
    chosen = {}
    for entry in trees:
        branches = _branches(given[entry])
        if odd := set(branches) - keys:
            raise UsageError(f"{entry}: x has no tensor named {odd.pop()!r}")
        chosen[entry] = branches.get(key)
    return given | chosen


def _is_tree(value: object) -> bool:
    if isinstance(value, list | tuple) and value:
        return _is_tree(value[0]) or getattr(value[0], "ndim", 0) > 0
    return isinstance(value, Mapping)


def _branches(tree: Tree) -> Mapping[Any, Any]:
    return tree if isinstance(tree, Mapping) else dict(enumerate(tree))


def _by_branch(rounds: Any, entry: str) -> dict[Any, list[Any]]:
    trees = [_branches(tree) if _is_tree(tree) else {} for tree in rounds]
    if any(tree.keys() != trees[0].keys() for tree in trees):
        raise UsageError(f"{entry}: the rounds do not all have the same tensors")
    return {key: [tree[key] for tree in trees] for tree in trees[:1] for key in tree}
