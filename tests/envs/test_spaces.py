"""The encodings of observations, actions and masks."""

import numpy as np
import pytest
from gymnasium import spaces

from randori.algorithms.epsilon_greedy import select_greedy_actions
from randori.core.errors import RandoriError
from randori.envs.batched_env import GymnasiumBatchedEnv
from randori.envs.environment import Environment
from randori.envs.observation_parts import find_image_layout
from randori.envs.spaces import ActionEncoding, Vectors

IMAGE_SPACE = spaces.Box(0, 255, (5, 7, 3), np.uint8)
MIXED_SPACE = spaces.Dict(
    image=IMAGE_SPACE,
    state=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(-1, 1, (2,), np.float64)]),
)


def encode_batch(encoding, observations):
    return np.fromiter(map(encoding.encode, observations), encoding.dtype)


@pytest.mark.parametrize(
    ("space", "expected_byte_count"),
    [
        (IMAGE_SPACE, 105),
        (MIXED_SPACE, 105 + 5 * 8),
        (spaces.Dict(a=spaces.MultiBinary(3), b=spaces.MultiDiscrete([2, 3])), 8 * 4),
    ],
)
def test_encoding_stores_images_as_bytes_and_unpacks_to_gymnasium_flatten(
    space, expected_byte_count
):
    space.seed(0)
    observations = [space.sample() for _ in range(3)]
    expected = np.array([spaces.flatten(space, observation) for observation in observations])
    encoding = Vectors(space)
    encoded = encode_batch(encoding, observations)
    assert encoded[0].nbytes == expected_byte_count
    assert np.array_equal(encoding.unpack(encoded), expected)
    assert np.array_equal(encoding.pack(expected), encoded)


def test_nan_beside_an_image_is_detected():
    encoding = Vectors(MIXED_SPACE)
    observation = MIXED_SPACE.sample() | {"state": (0, [0, np.nan])}
    assert not encoding.is_finite(encode_batch(encoding, [observation]))


@pytest.mark.parametrize(
    ("space", "observation", "message"),
    [
        (spaces.Box(0, 1, (4,)), [0.5], r"shape \(1,\), expected \(4,\)"),
        (spaces.Box(0, 1, (2, 3)), np.zeros((3, 2)), r"shape \(3, 2\), expected \(2, 3\)"),
        (spaces.Dict(price=spaces.Box(0, 1, (4,))), {"price": 0.5}, "price has shape"),
        (spaces.Discrete(3, start=2), 1, "1 is outside"),
        (spaces.Discrete(3), 1.5, "1.5 is outside"),
        (spaces.MultiDiscrete([2, 2]), [2, 0], "is outside"),
        (spaces.MultiBinary(2), [0, 2], "is outside"),
        (IMAGE_SPACE, np.full((5, 7, 3), 0.5), "not uint8"),
    ],
)
def test_observation_that_does_not_fit_its_space_is_rejected(space, observation, message):
    with pytest.raises(ValueError, match=message):
        Vectors(space).encode(observation)


@pytest.mark.parametrize(
    ("shape", "dtype", "expected_shape"),
    [
        ((210, 160, 3), np.uint8, (3, 210, 160)),
        ((4, 84, 84), np.uint8, (4, 84, 84)),
        ((4, 84, 84, 3), np.uint8, (12, 84, 84)),
        ((84, 84), np.uint8, (1, 84, 84)),
        ((10, 10, 10), bool, (10, 10, 10)),
        ((6, 7, 2), np.float32, (2, 6, 7)),
        ((8, 17), np.float32, None),
        ((4, 128), np.uint8, None),
    ],
)
def test_image_layout_is_inferred_from_shape_and_dtype(shape, dtype, expected_shape):
    layout = find_image_layout(spaces.Box(0, 1, shape, dtype))
    assert (layout and layout.channels_first_shape) == expected_shape


def test_action_with_one_bound_is_centred_on_its_value_nearest_to_zero():
    box = spaces.Box(np.float32([5, -np.inf, -3]), np.float32([np.inf, -5, np.inf]))
    decoded = ActionEncoding(box).decode(np.float32([[1, 1, 1], [-1, -1, -4]]))
    assert np.array_equal(decoded, [[6, -5, 1], [5, -6, -3]])


def test_each_component_of_an_action_is_selected_under_its_own_mask():
    encoding = ActionEncoding(spaces.MultiDiscrete([2, 3], start=[0, -1]))
    scores = np.float32([[1, 2, 9, 4, 3], [2, 1, 0, 0, 5]])
    masks = np.array([[1, 1, 0, 1, 1], [1, 1, 1, 1, 1]], bool)
    actions = encoding.select_actions(select_greedy_actions, scores, masks)
    assert np.array_equal(actions, [[1, 3], [0, 4]])
    assert np.array_equal(encoding.decode(actions), [[1, 0], [0, 1]])
    assert encoding.allows_actions(masks)
    assert not encoding.allows_actions(np.array([[0, 0, 1, 1, 1]], bool))


def make_envs(name, rng, **kwargs):
    task = Environment(f"tests.user_envs:{name}-v0", kwargs, None)
    return GymnasiumBatchedEnv(task, Vectors(task.observation_space), 1, rng)


@pytest.mark.parametrize("name", ["Locked", "MaskMethod", "MaskObservation"])
def test_mask_is_read_from_info_method_or_observation(name, rng):
    envs = make_envs(name, rng)
    assert envs.masks.tolist() == [[False, True, True]]
    envs.step(np.arange(1), np.array([2]))
    assert envs.masks.tolist() == [[False, True, True]]


@pytest.mark.parametrize(
    ("mask", "message"), [([1], "1 entries, expected 3"), ([0, 0, 0], "allows no action")]
)
def test_invalid_mask_is_rejected(mask, message, rng):
    with pytest.raises(RandoriError, match=message):
        make_envs("MaskMethod", rng, mask=mask)
