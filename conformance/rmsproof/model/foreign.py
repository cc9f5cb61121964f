"""What other libraries hand us. Their types are unknown here, so these names only say what each is."""

from typing import Any, TypeAlias

Native: TypeAlias = Any  # a library's array or scalar, dense or sparse
Tree: TypeAlias = Any  # tensors in any nest of containers, such as an optimizer's state
Implementation: TypeAlias = Any  # a function, a class, a factory, or an optimizer that one has made
