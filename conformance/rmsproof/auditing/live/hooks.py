"""Getting a word in just before and after a torch optimizer's step, and never in its way."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, Protocol

import torch

from ...errors import UsageError
from ...model.foreign import Implementation


class Listener(Protocol):
    def before(self) -> None:
        """The gradients are those that the step will use, unless this is called again."""

    def after(self) -> None: ...
    def abandoned(self) -> None:
        """The last step never ended."""

    def loaded(self) -> None: ...
    def unchecked(self, reason: str) -> None: ...


def innermost(optimizer: object) -> Implementation:
    """The optimizer that takes the steps, inside wrappers such as Lookahead."""
    seen = [optimizer]
    while True:
        held = getattr(seen[-1], "__dict__", {}).values()
        inner = {v for v in held if isinstance(v, torch.optim.Optimizer) and v not in seen}
        if len(inner) > 1:
            raise UsageError(f"{type(seen[-1]).__name__} holds several optimizers: watch each")
        if not inner:
            break
        seen += inner
    if not hasattr(seen[-1], "register_step_pre_hook"):
        raise UsageError(f"watch needs a torch.optim.Optimizer, got {type(optimizer).__name__}")
    return seen[-1]


class Hooks:
    """Nearest to the step itself, inside any hooks of the user's own."""

    def __init__(self, optimizer: Implementation, listener: Listener) -> None:
        self.optimizer, self.listener = optimizer, listener
        self._frame: FrameType | None = None  # of the outermost `step` that is under way
        self._again = self._uncompiled(listener.before)
        self._register = optimizer.register_step_pre_hook
        before = self._register(self._uncompiled(self._before))
        after = optimizer.register_step_post_hook(self._uncompiled(self._after))
        after.hooks_dict_ref().move_to_end(after.id, last=False)
        loaded = optimizer.register_load_state_dict_post_hook(lambda _: listener.loaded())
        self._handles = [before, after, loaded]
        optimizer.register_step_pre_hook = self._register_ahead  # torch has no "always last"

    def remove(self) -> None:
        for handle in self._handles:
            handle.remove()
        self._handles, self._frame = [], None
        if self.optimizer.register_step_pre_hook == self._register_ahead:
            del self.optimizer.register_step_pre_hook
            if self.optimizer.register_step_pre_hook != self._register:  # another watch's
                self.optimizer.register_step_pre_hook = self._register

    def _register_ahead(self, hook: Any) -> Any:
        handle = self._register(hook)
        for ours in self._handles[:1]:
            ours.hooks_dict_ref().move_to_end(ours.id)
        return handle

    def _uncompiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Under `torch.compile` it runs between the graphs, or not at all if there must be one."""
        plain = torch.compiler.disable(function)

        def in_one_graph() -> bool:
            from torch._dynamo.symbolic_convert import InstructionTranslator

            if whole := bool(InstructionTranslator.current_tx().one_graph):
                self.listener.unchecked("a step that is compiled with fullgraph cannot be seen")
            return whole

        torch.compiler.assume_constant_result(in_one_graph)

        def hook(*arguments: object) -> Any:
            if torch.compiler.is_dynamo_compiling() and in_one_graph():
                return None
            return plain(*arguments)

        return hook

    def _before(
        self, optimizer: Implementation, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        step = frame = _step_frame()
        while self._frame and frame.f_back:
            if (frame := frame.f_back) is self._frame:
                return None  # a subclass is calling its base's `step`
        if self._frame:
            self.listener.abandoned()
        self._frame = step
        self.listener.before()
        closure = args[1] if len(args) > 1 else keywords.get("closure")
        if not callable(closure):
            return None
        again = self._again

        def evaluated() -> Any:
            loss = closure()
            again()
            return loss

        if len(args) > 1:
            return (args[0], evaluated, *args[2:]), keywords
        return args, keywords | {"closure": evaluated}

    def _after(self, optimizer: Implementation, args: Any, keywords: Any) -> None:
        if _step_frame() is self._frame:
            self._frame = None
            self.listener.after()


def _step_frame() -> FrameType:
    """Of torch's wrapper around `step`, which calls the hooks."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") != torch.optim.Optimizer.__module__:
        frame = frame.f_back
    return frame
