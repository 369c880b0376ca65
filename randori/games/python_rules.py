"""Adapters through which compiled kernels call rules that are written in Python.

Each call copies its arguments into shared buffers that Python holds, and copies its results back.
"""

import ctypes
from collections.abc import Callable, Generator
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.core.user_code import UserCodeError
from randori.games.rules import Rules, copy_state

_CALLBACK_TYPE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
_FAILURE_RESULT = -(2**62)  # What a callback returns after an exception.
_KEY_MODULUS = 2**63 - 25  # The largest prime that fits in a callback's int64 result.
_callback_errors: list[BaseException] = []  # The latest exception of a callback, if any.
_retained_objects: list[
    Any
] = []  # Callbacks and buffers, of which kernels hold only the addresses.


class _RulesError(UserCodeError):
    """An error that compiled code raises in place of the exception of a Python rule.

    Compiled code cannot propagate the original exception, so this one takes it as its cause.
    """

    def __init__(self) -> None:
        cause = _callback_errors[0] if _callback_errors else None
        # An interrupt is from a signal handler, and a `RandoriError` already explains itself.
        if isinstance(cause, KeyboardInterrupt | RandoriError):
            raise cause
        self.__cause__ = cause
        super().__init__(f"the game's rules raised {cause!r}")

    def __reduce__(self) -> Any:
        return UserCodeError, self.args


def _serve_calls(function: Callable[[int], Any]) -> Generator[int, int]:
    """Yield `function(argument)` for each argument sent, or `_FAILURE_RESULT` if it raises.

    ctypes discards any exception that leaves a callback. A signal that arrived in compiled code
    raises at the first Python instruction, which in a function precedes its `try`. A generator
    resumes inside its `try`.
    """
    result = 0
    while True:
        try:
            while True:
                result = int(function((yield result)) or 0)
        except GeneratorExit:
            return
        except BaseException as error:
            _callback_errors[:] = [error]
            result = _FAILURE_RESULT


def _compile_callback(function: Callable[[int], Any]) -> Any:
    """Return a compiled function from int64 to int64 that calls the Python `function`."""
    server = _serve_calls(function)
    next(server)
    callback = _CALLBACK_TYPE(server.send)
    _retained_objects.append(callback)

    def invoke_callback(argument: int) -> int:
        result = callback(argument)
        if result == _FAILURE_RESULT:
            raise _RulesError
        return int(result)

    return numba.njit(invoke_callback)


def _compile_buffer_getter(array: Array) -> Any:
    """Return a compiled function that returns a flat view of `array`.

    It uses the array's address, since Numba compiles a captured array as a constant copy.
    """
    _retained_objects.append(array)
    address = array.ctypes.data
    size = array.size
    dtype = array.dtype.type
    return numba.njit(lambda: numba.carray(_cast_to_pointer(address), size, dtype))


def _type_pointer_cast(typing_context: Any, address: Any) -> Any:
    """Define the Numba intrinsic that casts an int64 address to a void pointer."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(numba.types.int64), generate_code


_cast_to_pointer = numba.extending.intrinsic(_type_pointer_cast)


def compile_rules(rules: Rules, state_size: int, max_legal: int, shape: tuple[int, ...]) -> Rules:
    """Return `rules` with each Python function replaced by a compiled adapter that calls it."""
    if all(map(is_jitted, rules)):
        return rules
    state_buffer = np.zeros(state_size, np.int64)
    action_buffer = np.zeros(max_legal, np.int16)
    plane_buffer = np.zeros(shape, np.float32)
    proof_buffer = np.zeros(max_legal, np.int8)
    probability_buffer = np.zeros(max_legal, np.float64)
    rng_buffer = np.zeros(1, np.uint64)
    get_state_buffer = _compile_buffer_getter(state_buffer)
    get_action_buffer = _compile_buffer_getter(action_buffer)
    get_plane_buffer = _compile_buffer_getter(plane_buffer)
    get_proof_buffer = _compile_buffer_getter(proof_buffer)
    get_probability_buffer = _compile_buffer_getter(probability_buffer)
    get_rng_buffer = _compile_buffer_getter(rng_buffer)

    call_play = _compile_callback(lambda action: rules.play(state_buffer, action))
    call_legal = _compile_callback(lambda _: rules.legal(state_buffer, action_buffer))
    call_observe = _compile_callback(lambda _: rules.observe(state_buffer, plane_buffer))
    call_key = _compile_callback(lambda _: int(rules.key(state_buffer)) % _KEY_MODULUS)
    call_foresee = _compile_callback(
        lambda count: rules.foresee(state_buffer, action_buffer[:count], proof_buffer[:count])
    )
    call_playout_move = _compile_callback(lambda _: rules.playout_move(state_buffer, rng_buffer))
    call_chance = _compile_callback(
        lambda count: rules.chance(state_buffer, action_buffer[:count], probability_buffer[:count])
    )
    call_playout = _compile_callback(lambda _: rules.playout(state_buffer, rng_buffer))

    def apply_action(state: Array, action: int) -> None:
        copy_state(state, get_state_buffer())
        call_play(action)
        copy_state(get_state_buffer(), state)

    def list_legal_actions(state: Array, actions: Array) -> int:
        copy_state(state, get_state_buffer())
        count: int = call_legal(0)
        copy_state(get_action_buffer()[:count], actions)
        return count

    def encode_observation(state: Array, planes: Array) -> None:
        copy_state(state, get_state_buffer())
        copy_state(planes.reshape(-1), get_plane_buffer())
        call_observe(0)
        copy_state(get_plane_buffer(), planes.reshape(-1))

    def hash_observation(state: Array) -> Any:
        copy_state(state, get_state_buffer())
        return np.uint64(call_key(0))

    def prove_immediate_outcomes(state: Array, actions: Array, proofs: Array) -> None:
        copy_state(state, get_state_buffer())
        copy_state(actions, get_action_buffer())
        copy_state(proofs, get_proof_buffer())
        call_foresee(len(actions))
        copy_state(get_proof_buffer()[: len(proofs)], proofs)

    def sample_playout_action(state: Array, rng_state: Array) -> int:
        copy_state(state, get_state_buffer())
        copy_state(rng_state, get_rng_buffer())
        action: int = call_playout_move(0)
        copy_state(get_rng_buffer(), rng_state)
        return action

    def write_probabilities(state: Array, outcomes: Array, probabilities: Array) -> None:
        copy_state(state, get_state_buffer())
        copy_state(outcomes, get_action_buffer())
        copy_state(probabilities, get_probability_buffer())
        call_chance(len(outcomes))
        copy_state(get_probability_buffer()[: len(outcomes)], probabilities)

    def run_playout(state: Array, rng_state: Array) -> None:
        copy_state(state, get_state_buffer())
        copy_state(rng_state, get_rng_buffer())
        call_playout(0)
        copy_state(get_rng_buffer(), rng_state)
        copy_state(get_state_buffer(), state)

    adapters = Rules(
        apply_action,
        list_legal_actions,
        encode_observation,
        hash_observation,
        prove_immediate_outcomes,
        sample_playout_action,
        write_probabilities,
        run_playout,
    )
    pairs: Any = zip(rules, adapters, strict=True)
    return Rules(*(rule if is_jitted(rule) else numba.njit(adapter) for rule, adapter in pairs))
