"""Makes a game that samples its deal internally replayable: its seed becomes chance outcomes."""

from typing import Any, NamedTuple, Self

SEED_PARAMETER = "rng_seed"
SEED_BASE = 256  # Each outcome is one digit of the seed.
SEED_DIGIT_COUNT = 3
_CHANCE_PLAYER_ID = -1


class SeedState(NamedTuple):
    """A position before the deal. It has those methods of `pyspiel.State` that the adapter uses."""

    game: Any  # A `pyspiel.Game` whose only chance node is its initial state.
    digits: tuple[int, ...] = ()

    def append_digit(self, digit: int) -> Any:
        """Return the next `SeedState` or, after the last digit, the dealt `pyspiel.State`."""
        import pyspiel  # An optional dependency, which `game` has loaded.

        digits = (*self.digits, digit)
        if len(digits) < SEED_DIGIT_COUNT:
            return SeedState(self.game, digits)
        # The generator belongs to the game object, so each deal needs a new one.
        parameters = self.game.get_parameters() | {SEED_PARAMETER: int.from_bytes(digits)}
        seeded_game = pyspiel.load_game(self.game.get_type().short_name, parameters)
        return seeded_game.new_initial_state().child(0)

    def clone(self) -> Self:
        return self

    def current_player(self) -> int:
        return _CHANCE_PLAYER_ID

    def chance_outcomes(self) -> list[tuple[int, float]]:
        return [(digit, 1 / SEED_BASE) for digit in range(SEED_BASE)]

    def action_to_string(self, digit: int) -> str:
        return f"seed:{digit}"

    def __str__(self) -> str:
        return "Before the deal"
