"""Plays batches of games, in this process or in a pool of processes."""

import contextlib
import logging
import signal
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import NamedTuple

import numpy as np

from randori.arena.match import Match, Openings, play_from_openings
from randori.arena.player_factory import PlayerFactory, PlayerOptions, PlayerSpec
from randori.core import user_code
from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.core.hardware import count_allowed_cores
from randori.core.settings import TARGET
from randori.games import json_lines
from randori.games.capabilities import GameResult
from randori.games.game import Game
from randori.games.rules import NO_ACTION, PLY
from randori.search.search import PolicyOutput

PENDING_BATCHES_PER_PROCESS = 4  # So that one slow batch does not leave other processes idle.

_process_factory: PlayerFactory | None = None  # Set in each process of a pool.


class BatchRequest(NamedTuple):
    """Some games of one match."""

    player_indices: tuple[int, ...]  # In `PlayerFactory.specs`, with one for each seat.
    openings: Openings
    seed: np.random.SeedSequence
    is_recorded: bool  # Whether to produce `PlayedGame.record_line`.


class PlayedGame(NamedTuple):
    """One game of a batch."""

    actions: tuple[int, ...]  # With chance outcomes.
    result: GameResult
    seats: list[int]  # Of each of the match's players.
    returns: list[float]  # Of each of the match's players. They are NaN if the game is void.
    error: str | None  # Why the game is void.
    record_line: bytes | None = None  # The game as JSON Lines.


class PlayedBatch(NamedTuple):
    """The response to a `BatchRequest`."""

    player_indices: tuple[int, ...]
    games: list[PlayedGame]
    capped_count: int
    disputed_count: int


def order_by_seat(names: Sequence[str], seats: Sequence[int]) -> list[str]:
    """Reorder the `names` of a match's players, who have `seats` in one game."""
    return [name for _, name in sorted(zip(seats, names, strict=True))]


class _MatchRecorder:
    """A collector of each move's value and policy, from which it encodes a match's games."""

    def __init__(self, game: Game, openings: Openings, names: Sequence[str]) -> None:
        self._game = game
        self._names = list(names)
        self._opening_lengths: list[int] = (openings.moves != NO_ACTION).sum(axis=1).tolist()
        # For each game, by ply. Opening moves and chance outcomes have no entry.
        self._values: list[dict[int, float]] = [{} for _ in openings.states]
        self._policies: list[dict[int, dict[str, float] | None]] = [{} for _ in openings.states]

    def add_moves(self, indices: Array, states: Array, output: PolicyOutput) -> None:
        for row, index in enumerate(indices.tolist()):
            ply = int(states[row, PLY])
            self._values[index][ply] = float(output.values[row])
            policy = json_lines.format_policy(self._game, states[row], output.policies[row])
            self._policies[index][ply] = policy

    def encode_game(self, index: int, played_game: PlayedGame) -> bytes:
        game = self._game
        actions = played_game.actions
        plies = range(len(actions))
        record = json_lines.create_record(
            game,
            actions,
            json_lines.replay_actions(game, actions),
            played_game.result,
            players=order_by_seat(self._names, played_game.seats),
            random_plies=list(range(self._opening_lengths[index])),
            values=json_lines.format_values(self._values[index].get(ply, np.nan) for ply in plies),
            policies=[self._policies[index].get(ply) for ply in plies],
        )
        return json_lines.encode_record(record)


def _iterate_played_games(match: Match, recorder: _MatchRecorder | None) -> Iterator[PlayedGame]:
    for index, returns in enumerate(match.returns.tolist()):
        played_game = PlayedGame(
            actions=tuple(match.moves[index, : match.states[index, PLY]].tolist()),
            result=match.get_result(index),
            seats=match.seats[index].tolist(),
            returns=returns,
            error=match.illegal_move_errors.get(index),
        )
        record_line = recorder.encode_game(index, played_game) if recorder else None
        yield played_game._replace(record_line=record_line)


def _play_batch(
    factory: PlayerFactory,
    request: BatchRequest,
    report_progress: Callable[[int], object] = lambda finished_count: None,
    thread_count: int | None = None,
) -> PlayedBatch:
    """Play `request` with new players, so that the result does not depend on earlier batches."""
    game = factory.game
    openings = request.openings
    rng = np.random.default_rng(request.seed)
    names = [factory.specs[index].name for index in request.player_indices]
    recorder = _MatchRecorder(game, openings, names) if request.is_recorded else None
    on_moves = recorder.add_moves if recorder else None
    with factory.open_players(request.player_indices, rng, thread_count) as players:
        match = play_from_openings(game, players, openings, rng, report_progress, on_moves)
    games = list(_iterate_played_games(match, recorder))
    full_length_moves = match.moves[match.states[:, PLY] == game.max_moves]
    capped_count = game.count_capped(game.start(len(full_length_moves)), full_length_moves)
    return PlayedBatch(request.player_indices, games, capped_count, match.disputed_count)


def _initialize_process(
    specs: list[PlayerSpec], options: PlayerOptions, sources: list[dict[str, str]]
) -> None:
    """The parent process has checked this code, logged any warnings, and will handle Ctrl-C."""
    global _process_factory
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.getLogger("randori").setLevel(logging.ERROR)
    user_code.trust_everything()
    for code in sources:
        user_code.register_sources(code)
    _process_factory = PlayerFactory(specs, options)


def _play_batch_in_pool(request: BatchRequest, thread_count: int) -> PlayedBatch:
    assert _process_factory
    return _play_batch(_process_factory, request, thread_count=thread_count)


@contextlib.contextmanager
def _open_process_pool(factory: PlayerFactory, process_count: int) -> Iterator[Executor]:
    """Yield processes that each have a copy of `factory`. Leaving the block kills them."""
    # Unlike `multiprocessing`, loky does not run the caller's main script again in each process.
    from loky import ProcessPoolExecutor

    sections = [factory.env_section, *(spec.env_section for spec in factory.specs)]
    targets = [section[TARGET] for section in sections if section]
    targets += [spec.pinned_target for spec in factory.specs if spec.pinned_target]
    sources = [user_code.get_pinned_sources([target]) for target in targets]
    executor = ProcessPoolExecutor(
        process_count,
        initializer=_initialize_process,
        initargs=(factory.specs, factory.options, sources),
    )
    try:
        yield executor
    except BrokenExecutor as error:
        raise RandoriError("a process of the match died; --processes 1 may show why") from error
    finally:
        executor.shutdown(kill_workers=True)


def play_batches(
    factory: PlayerFactory,
    requests: Iterable[BatchRequest],
    process_count: int,
    report_progress: Callable[[int], object],
) -> Generator[PlayedBatch]:
    """Yield the batches in the order of `requests`, which is read only a little ahead.

    With one process, `report_progress` receives the number of finished games in the current batch.
    """
    if process_count == 1:
        yield from (_play_batch(factory, request, report_progress) for request in requests)
        return
    thread_count = max(1, count_allowed_cores() // process_count)
    with _open_process_pool(factory, process_count) as executor:
        futures = deque[Future[PlayedBatch]]()
        for request in requests:
            futures.append(executor.submit(_play_batch_in_pool, request, thread_count))
            if len(futures) == PENDING_BATCHES_PER_PROCESS * process_count:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
