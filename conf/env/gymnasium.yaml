# The base of `env=ID`, for any Gymnasium id.

_target_: gymnasium
# A registered id, `module:Id` for a module that registers it, `module:Class` or `FILE.py`.
id: CartPole-v1
# Keyword arguments for `gymnasium.make`, as in `env.kwargs.is_slippery=false`.
kwargs: {}
# The maximum length of an episode. If null, it is the registered limit, or else 10,000 steps.
time_limit: null
# Wrappers, innermost first, as in `[FlattenObservation,{name:FrameStackObservation,stack_size:4}]`.
# A name is a class in `gymnasium.wrappers`, or `module:Class`.
wrappers: []
