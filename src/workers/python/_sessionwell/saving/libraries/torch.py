"""torch's tensors, with their gradients and shared memory, its optimizers, and its settings."""

from __future__ import annotations

import ctypes
import sys
from functools import cache
from importlib import import_module
from operator import attrgetter
from typing import Any

from .. import arrays, instances
from ..ambient import Ambient
from ..functions import set_attributes
from ..scope import Call, Chooser, Loading, Recipe, Refused, Saving, then

torch: Any = import_module("torch")

LOST = "This tensor's autograd graph was not saved with the session. Compute the tensor again."
HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")
SWITCHES = {
    "get_default_dtype": "set_default_dtype",
    "get_default_device": "set_default_device",
    "get_num_threads": "set_num_threads",
    "get_num_interop_threads": "set_num_interop_threads",
    "get_float32_matmul_precision": "set_float32_matmul_precision",
    "get_deterministic_debug_mode": "set_deterministic_debug_mode",
    "is_anomaly_enabled": "set_anomaly_enabled",
    "is_warn_always_enabled": "set_warn_always",
    "is_grad_enabled": "set_grad_enabled",
    "_C._get_cudnn_enabled": "_C._set_cudnn_enabled",
    "_C._get_cudnn_benchmark": "_C._set_cudnn_benchmark",
    "_C._get_cudnn_deterministic": "_C._set_cudnn_deterministic",
    "_C._get_cudnn_allow_tf32": "_C._set_cudnn_allow_tf32",
    "_C._get_mkldnn_enabled": "_C._set_mkldnn_enabled",
    "_C._get_mkldnn_deterministic": "_C._set_mkldnn_deterministic",
}


def chooser_for(kind: type, saving: Saving) -> Chooser | None:
    if issubclass(kind, torch.Tensor):
        return lambda tensor: tensor_recipe(tensor, saving)
    if kind is torch.UntypedStorage:
        return lambda storage: storage_recipe(storage, saving)
    if kind is torch.TypedStorage:
        return lambda typed: (typed_storage, (one_for(typed._untyped_storage, saving), typed.dtype))
    if issubclass(kind, torch.optim.Optimizer):
        # Its own pickling drops what a scheduler has added, and a subclass's attributes.
        return lambda optimizer: then(
            new_optimizer, (kind,), instances.fill, (vars(optimizer), [], object, None)
        )
    if issubclass(kind, torch.nn.Module) and kind.__name__.startswith("Parametrized"):
        # torch refuses these, since their class is made at run time. Such a class is saved here.
        return lambda module: then(
            instances.new_instance, (kind, object, (), {}), instances.fill, (vars(module), [], object, None)
        )
    if "numpy" in sys.modules and kind is sys.modules["numpy"].ndarray:
        return lambda array: shared_array_recipe(array, saving)
    return None


def one_for(storage: Any, saving: Saving) -> Any:
    """Older versions make a new object for a storage at each request."""
    return saving.ambient.memory.setdefault(("torch", storage._cdata), storage)


def lenders(saving: Saving) -> dict[int, tuple[int, int, Any]]:
    """The arrays and storages whose bytes are written. What shares their memory is saved as a view."""
    found: dict[int, Any] = saving.ambient.memory.setdefault("torch's lenders", {})
    if not found and "numpy" in sys.modules:
        for value in list(saving.ambient.namespace.values()):
            if type(value) is sys.modules["numpy"].ndarray and is_own_memory(value):
                found[id(value)] = arrays.address(value), value.nbytes, value
    return found


def is_own_memory(array: Any) -> bool:
    return array.base is None and not array.dtype.hasobject and arrays.is_dense(array)


def storage_recipe(storage: Any, saving: Saving) -> Recipe:
    if storage.device.type == "meta":
        return new_storage, (storage.nbytes(), None, "meta")
    if storage.device.type != "cpu":
        raise Refused(f"a tensor on {storage.device} cannot be saved: move it to the CPU")
    start, size = storage.data_ptr(), storage.nbytes()
    if size and not storage.resizable():  # numpy has lent this memory, or borrowed it.
        known = lenders(saving)
        if id(storage) not in known:
            for begin, length, lender in known.values():
                if begin <= start and start + size <= begin + length:
                    return borrowed_storage, (lender, start - begin, size)
            known[id(storage)] = start, size, storage
            saving.ambient.memory.setdefault("torch's borrowers", []).append((start, size, storage))
    return new_storage, (size, saving.writer.put(bytes_of(storage)) if size else None, "cpu")


def bytes_of(storage: Any) -> memoryview:
    return memoryview((ctypes.c_ubyte * storage.nbytes()).from_address(storage.data_ptr())).cast("B")


def new_storage(size: int, start: int | None, device: str) -> object:
    storage = torch.UntypedStorage(size, device=device)
    if start is not None:
        Loading.read_into(bytes_of(storage), start)
    return storage


def typed_storage(storage: object, dtype: object) -> object:
    return torch.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)


def as_array(lender: Any) -> Any:
    if isinstance(lender, torch.UntypedStorage):
        return torch.empty(0, dtype=torch.uint8, device="cpu").set_(lender).numpy()
    return arrays.writable_flat(lender).view("u1")


def borrowed_storage(lender: Any, offset: int, size: int) -> object:
    return torch.from_numpy(as_array(lender)[offset : offset + size]).untyped_storage()


def shared_array_recipe(array: Any, saving: Saving) -> Recipe | None:
    """Returns None for an array that is saved like any other."""
    if not array.nbytes or array.dtype.hasobject or arrays.owner_of(array) is not array:
        return None
    start = arrays.address(array)
    if isinstance(array.base, torch.Tensor):
        storage = one_for(array.base.untyped_storage(), saving)
        return view_of(array, storage, start - storage.data_ptr())
    if is_own_memory(array) and id(array) not in lenders(saving):
        for begin, size, storage in saving.ambient.memory.get("torch's borrowers", ()):
            if (begin, size) == (start, array.nbytes):
                return view_of(array, storage, 0)
            if start <= begin < start + array.nbytes:
                saving.ambient.name(
                    "shared memory", "an array in it no longer shares its memory with a tensor"
                )
        lenders(saving)[id(array)] = start, array.nbytes, array
    return None


def view_of(array: Any, storage: Any, offset: int) -> Recipe:
    shape = type(array), array.shape, array.dtype, array.strides, array.flags.writeable
    return arrays.new_view, (*shape, Call(as_array, (storage,)), offset)


def is_ordinary(tensor: Any) -> bool:
    kind = type(tensor)
    has_own_ways = kind.__reduce_ex__ not in (torch.Tensor.__reduce_ex__, torch.nn.Parameter.__reduce_ex__)
    has_own_ways = has_own_ways or kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return (
        not has_own_ways and tensor.layout is torch.strided and not (tensor.is_quantized or tensor.is_nested)
    )


def tensor_recipe(tensor: Any, saving: Saving) -> Recipe | None:
    with torch._C.DisableTorchFunctionSubclass():
        state = {name: hooks for name in HOOKS if (hooks := getattr(tensor, name, None))}
        if tensor.is_leaf or tensor.retains_grad:
            state.update({"grad": tensor.grad} if tensor.grad is not None else {})
        if not is_ordinary(tensor):
            if not tensor.is_leaf:
                raise Refused("a tensor of this kind cannot be saved with its autograd graph: detach it")
            make, arguments = tensor.__reduce_ex__(5)[:2]
            return then(make, arguments, set_attributes, state) if state else None
        state.update(vars(tensor))
        place = tensor.storage_offset(), tuple(tensor.shape), tensor.stride()
        if is_plain_view(tensor):
            outline = tensor._base, place, tensor.requires_grad, tensor.grad_fn is not None
            return then(new_view, outline, set_attributes, state)
        memory = one_for(tensor.untyped_storage(), saving), tensor.dtype, place
        marks = tensor.is_conj(), tensor.is_neg(), tensor.is_inference(), tensor.requires_grad
        return then(
            new_tensor, (type(tensor), *memory, marks, history(tensor, saving)), set_attributes, state
        )


def is_plain_view(tensor: Any) -> bool:
    """Whether taking the view again gives the same tensor, and the same way for its gradient."""
    base = tensor._base
    if (
        base is None
        or type(tensor) is not torch.Tensor
        or type(base) not in (torch.Tensor, torch.nn.Parameter)
    ):
        return False
    is_alike = base.dtype is tensor.dtype and not any(
        each.is_conj() or each.is_neg() for each in (base, tensor)
    )
    is_shared = is_ordinary(base) and base.untyped_storage()._cdata == tensor.untyped_storage()._cdata
    return (
        is_alike
        and is_shared
        and base.is_leaf
        and (tensor.is_leaf or base.requires_grad)
        and not tensor.retains_grad
    )


def history(tensor: Any, saving: Saving) -> tuple[str, str, bool] | None:
    """A training loop's `loss` has been through `backward`, which is all that its graph was good for."""
    if tensor.grad_fn is None:
        return None
    failure = failure_of_backward(tensor.grad_fn)
    if failure is None:
        saving.ambient.name("autograd graph", "the values are kept, but backward() needs them computed again")
    return type(tensor.grad_fn).__name__, failure or LOST, tensor.retains_grad


def failure_of_backward(root: Any) -> str | None:
    nodes, seen = [root], {root}
    for node in nodes:
        if hasattr(node, "sessionwell_failure"):
            return str(node.sessionwell_failure)
        kind: Any = type(node)
        try:
            for name in saved_names(kind):
                getattr(node, name)
        except RuntimeError as error:
            return str(error)
        for following, _ in node.next_functions:
            if following is not None and following not in seen:
                seen.add(following)
                nodes.append(following)
    return None


@cache
def saved_names(kind: type) -> list[str]:
    return [name for name in dir(kind) if name.startswith("_saved_") or name == "saved_tensors"]


def new_tensor(kind: type, storage: Any, dtype: Any, place: Any, marks: Any, past: Any) -> Any:
    is_conjugate, is_negative, is_inference, requires_grad = marks
    with torch.inference_mode(is_inference):
        tensor = torch.empty(0, dtype=dtype, device=storage.device).set_(storage, *place)
        tensor = tensor.conj() if is_conjugate else tensor
        tensor = tensor._neg_view() if is_negative else tensor
        if kind is not torch.Tensor:
            tensor = torch.Tensor._make_subclass(kind, tensor)
        if past is None:
            return tensor.requires_grad_(requires_grad)
        name, failure, retains_grad = past
        tensor = dead_end(name, failure).apply(tensor, torch.zeros((), requires_grad=True))
        if retains_grad:
            tensor.retain_grad()
        return tensor


@cache
def dead_end(name: str, failure: str) -> Any:
    """A graph of one step, which prints as the old graph did, and fails in `backward`."""

    def forward(context: Any, tensor: Any, _source: object) -> object:
        context.sessionwell_failure = failure
        context.mark_dirty(tensor)
        return tensor

    def backward(*_: object) -> None:
        raise RuntimeError(failure)

    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    step = type(torch.autograd.Function)(name, (torch.autograd.Function,), members)
    step._backward_cls.__name__ = name
    return step


def new_view(base: Any, place: Any, requires_grad: bool, is_tracked: bool) -> Any:
    offset, shape, strides = place
    with torch.set_grad_enabled(is_tracked or not base.requires_grad):
        view = base.as_strided(shape, strides, offset)
    return view if view.requires_grad == requires_grad or is_tracked else view.requires_grad_(requires_grad)


def new_optimizer(kind: Any) -> object:
    optimizer = object.__new__(kind)
    optimizer._patch_step_function()
    return optimizer


def read(path: str) -> Any:
    try:
        return attrgetter(path)(torch)()
    except (AttributeError, RuntimeError):  # This version lacks the switch.
        return None


def settings(_: Ambient) -> Call:
    switches = {getter: read(getter) for getter in SWITCHES}
    printing = dict(vars(torch._tensor_str.PRINT_OPTS))
    return Call(set_settings, (switches, printing, torch.utils.hooks.RemovableHandle.next_id))


def set_settings(switches: dict[str, object], printing: dict[str, object], next_hook: int) -> None:
    for getter, value in switches.items():
        if value is not None and read(getter) not in (value, None):
            attrgetter(SWITCHES[getter])(torch)(value)
    vars(torch._tensor_str.PRINT_OPTS).update(printing)
    # A new hook would otherwise take the number, and so the place, of a loaded one.
    handle = torch.utils.hooks.RemovableHandle
    handle.next_id = max(handle.next_id, next_hook)


def random_state(_: Ambient) -> Call:
    return Call(set_random_state, (torch.get_rng_state(),))


def set_random_state(state: object) -> None:
    torch.set_rng_state(state)


SETTINGS = {"the state of torch's generator": random_state, "torch's settings": settings}
ACCOUNTED_FOR = (
    *(f"torch.{setter}" for setter in SWITCHES.values()),
    *("torch._tensor_str.PRINT_OPTS", "torch.utils.hooks.RemovableHandle", "torch._GLOBAL_DEVICE_CONTEXT"),
    *("torch.manual_seed", "torch.seed", "torch.set_rng_state", "torch.random", "torch.set_printoptions"),
    *(
        "torch.use_deterministic_algorithms",
        "torch._C._set_grad_enabled",
        "torch._C._set_deterministic_algorithms",
    ),
    *("torch.default_generator", "torch.cuda._lazy_seed_tracker", "torch.xpu._lazy_seed_tracker"),
)
