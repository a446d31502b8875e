"""How the sampler's loops are compiled: with no heap and no reference counts.

A move is a hundred short calls. On a few hundred trials, counting references to their arrays would take most of its
time. So a kernel allocates nothing but small arrays on the stack, and returns no array.
"""

from typing import Any, cast

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import make_array, populate_array
from numpy.typing import NDArray

from ppltrees.base.compiling import Function, compiled_summing

# A value for each cell. Single precision halves the time, and is used unless a setting has very many trials.
Reals = NDArray[np.floating[Any]]
# numba would compile a function once more for each plain True, False or whole number that it is called with.
YES, NO = cast(bool, np.True_), cast(bool, np.False_)


def kernel(function: Function) -> Function:
    dispatcher: Any = compiled_summing(function)
    dispatcher.targetoptions.update(_nrt=False, no_cfunc_wrapper=True)
    return cast(Function, dispatcher)


def _on_stack(context: Any, size: Any, kind: Any) -> Any:
    if not isinstance(size, types.IntegerLiteral):
        return None
    array_type = types.Array(kind.instance_type, 1, "C")

    def build(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = target.get_data_type(array_type.dtype)
        length, width = (target.get_constant(types.intp, n) for n in (size.literal_value, target.get_abi_sizeof(item)))
        array, data = make_array(array_type)(target, builder), cgutils.alloca_once(builder, item, size.literal_value)
        populate_array(array, data=data, shape=[length], strides=[width], itemsize=width, meminfo=None)
        return array._getvalue()

    return array_type(size, kind), build


# `on_stack(size, np.float64)` is `np.empty` for kernels. The size is a constant.
on_stack: Any = intrinsic(prefer_literal=True)(_on_stack)
