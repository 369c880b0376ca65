"""Leela Zero's `lz-analyze`: its arguments, and the lines of analysis that it streams."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from randori.arena.interactive import find_overvalued_endings
from randori.arena.player import SearchPlayer
from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.games.go.game import Go
from randori.gtp.arguments import parse_colour, parse_non_negative_int, parse_vertex_list
from randori.search.search import Search

DEFAULT_INTERVAL_CENTISECONDS = 100
MAX_VARIATION_COUNT = 30


class AnalysisRequest(NamedTuple):
    """The arguments of `lz-analyze`."""

    side: int
    interval_seconds: float
    candidate_actions: set[int]  # The first moves that may be searched, whether legal or not.


def parse_analysis_request(game: Go, words: Sequence[str], side: int) -> AnalysisRequest:
    """Parse `[COLOUR] [[interval] CENTISECONDS] [minmoves N] [avoid|allow COLOUR MOVES PLIES]...`.

    `side` is the default colour. A restriction applies to the first move only.
    """
    centiseconds = DEFAULT_INTERVAL_CENTISECONDS
    restrictions: dict[tuple[str, int], set[int]] = {}  # Actions, by keyword and colour.
    remaining_words = deque(word.lower() for word in words)

    def pop_word() -> str:
        if not remaining_words:
            raise ValueError(words)
        return remaining_words.popleft()

    while remaining_words:
        match pop_word():
            case "avoid" | "allow" as keyword:
                colour = parse_colour(pop_word())
                actions = parse_vertex_list(game, pop_word())
                if parse_non_negative_int(pop_word()):
                    restrictions.setdefault((keyword, colour), set()).update(actions)
            case "interval":
                centiseconds = parse_non_negative_int(pop_word())
            case "minmoves":  # Moves without visits have no statistics, and are never listed.
                parse_non_negative_int(pop_word())
            case word if word.isdecimal():
                centiseconds = int(word)
            case word:
                side = parse_colour(word)
    allowed_actions = restrictions.get(("allow", side), set(range(game.num_actions)))
    candidate_actions = allowed_actions - restrictions.get(("avoid", side), set())
    return AnalysisRequest(side, max(1, centiseconds) / 100, candidate_actions)


def start_analysis(
    game: Go, player: SearchPlayer, state: Array, request: AnalysisRequest
) -> Iterator[str]:
    """Return an iterator with a line in each interval, and "" after each other search step."""
    legal_actions = set(np.flatnonzero(game.legal(state[None])[0]).tolist())
    if not (actions := legal_actions & request.candidate_actions):
        raise RandoriError("every legal move is excluded")
    actions = actions - find_overvalued_endings(game, state).keys() or actions
    search_steps = player.iterate_search(
        state, without_limit=True, excluded_actions=list(legal_actions - actions)
    )
    return _stream_analysis(game, search_steps, request.interval_seconds)


def _stream_analysis(
    game: Go, search_steps: Iterator[Search], interval_seconds: float
) -> Iterator[str]:
    next_output_time = time.monotonic() + interval_seconds
    for search in search_steps:
        if time.monotonic() >= next_output_time:
            next_output_time += interval_seconds
            yield format_analysis(game, search)
        else:
            yield ""
    yield format_analysis(game, search)


def format_analysis(game: Go, search: Search) -> str:
    """The selected move comes first, and the others follow by their visits."""
    variations = search.list_principal_variations(0)
    if variations:
        (selected_action,) = search.get_policy_output(np.arange(1)).actions
        variations.sort(key=lambda variation: variation.actions[0] != selected_action)
    entries = []
    for order, variation in enumerate(variations[:MAX_VARIATION_COUNT]):
        move_names = [game.move_name(action) for action in variation.actions]
        winrate = round(5000 * (1 + variation.value))
        entries.append(
            f"info move {move_names[0]} visits {variation.visits} winrate {winrate} "
            f"prior {round(10_000 * variation.prior)} lcb {winrate} order {order} "
            f"pv {' '.join(move_names)}"
        )
    return " ".join(entries)
