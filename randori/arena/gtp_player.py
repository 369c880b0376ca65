"""An external Go engine as a PLAYER, with one process for each core."""

import contextlib
import os
import select
import shlex
import signal
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event

import numpy as np

from randori.arena.player import RESIGNED, UNPARSABLE, Player
from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.core.hardware import count_allowed_cores
from randori.games.game import Game
from randori.games.go.game import Go
from randori.games.othello import Othello
from randori.games.rules import NO_ACTION
from randori.search.search import PolicyOutput

MAX_PROCESSES = 8
MAX_RESPONSE_BYTES = 1 << 20
QUIT_TIMEOUT_SECONDS = 0.5


class GtpCommandError(RandoriError):
    """A failure response from an engine, which starts with `?`."""


class GtpClient:
    """The controller of one engine process."""

    def __init__(self, command: str, game: Go | Othello, timeout: float) -> None:
        self._name = f"the engine `{command}`"
        self._game = game
        self._timeout = timeout
        self._engine_actions: list[int] | None = None  # On the engine's board; None if unknown.
        self._buffer = b""
        self.is_responsive = True  # False once a command has got no response.
        try:
            self._process = subprocess.Popen(
                shlex.split(command) or [""],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,  # So that `close` also ends a wrapper script's children.
            )
        except (OSError, ValueError) as error:
            raise RandoriError(f"cannot start {self._name}: {error}") from error

    def send_command(self, command: str) -> str:
        """Return the text of the engine's success response."""
        assert self._process.stdin and self._process.stdout
        deadline = time.monotonic() + self._timeout
        stdout = self._process.stdout
        with contextlib.suppress(BrokenPipeError):  # An exit is reported below, at the end of file.
            self._process.stdin.write(f"{command}\n".encode())
        self.is_responsive = False
        while b"\n\n" not in self._buffer:
            remaining_seconds = deadline - time.monotonic()
            if remaining_seconds <= 0 or not select.select([stdout], [], [], remaining_seconds)[0]:
                raise RandoriError(
                    f"{self._name} hangs: no response to `{command}` in {self._timeout:g} s "
                    "(see --timeout)"
                )
            if not (data := stdout.read(65_536)):
                raise RandoriError(f"{self._name} died at `{command}`")
            self._buffer = (self._buffer + data.replace(b"\r", b"")).lstrip()[:MAX_RESPONSE_BYTES]
        self.is_responsive = True
        response, _, self._buffer = self._buffer.partition(b"\n\n")
        text = response.decode(errors="replace")
        if not text.startswith("="):
            raise GtpCommandError(f"{self._name} answered `{command}` with {text[:80]!r}")
        return text[1:].strip()

    def _synchronize_board(self, moves: Array) -> list[int]:
        """Bring the engine's board to the position after `moves`, and return them unpadded."""
        actions: list[int] = moves[moves != NO_ACTION].tolist()
        engine_actions = self._engine_actions
        if engine_actions is None or actions[: len(engine_actions)] != engine_actions:
            self.send_command(f"boardsize {self._game.observation_shape[-1]}")
            self.send_command("clear_board")
            if isinstance(self._game, Go):
                self.send_command(f"komi {self._game.komi}")
            engine_actions = []
        self._engine_actions = None
        for ply in range(len(engine_actions), len(actions)):
            move_name = self._game.move_name(actions[ply])
            if isinstance(self._game, Go) or move_name != "pass":  # In Othello, it is implicit.
                self.send_command(f"play {'BW'[ply % 2]} {move_name}")
        self._engine_actions = actions
        return actions

    def generate_move(self, moves: Array) -> int:
        """Return the engine's action after `moves` [max_moves], or RESIGNED or UNPARSABLE."""
        actions = self._synchronize_board(moves)
        self._engine_actions = None
        response = self.send_command(f"genmove {'BW'[len(actions) % 2]}")
        try:
            action = self._game.parse_move(response)
        except RandoriError:
            return RESIGNED if response.lower() == "resign" else UNPARSABLE
        self._engine_actions = [*actions, action]
        return action

    def request_dead_stones(self, moves: Array) -> Array | None:
        """Return bool [size²], or None if the engine does not support the command."""
        self._synchronize_board(moves)
        try:
            vertices = self.send_command("final_status_list dead").split()
        except GtpCommandError:
            return None
        dead_actions = [self._game.parse_move(vertex) for vertex in vertices]
        return np.isin(np.arange(self._game.num_actions - 1), dead_actions)

    def close(self) -> None:
        with contextlib.suppress(RandoriError):
            self._timeout = QUIT_TIMEOUT_SECONDS
            self.send_command("quit")
        with self._process, contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)


class GtpPlayer(Player):
    """A player that distributes its games among several processes of a GTP engine."""

    is_external = True

    def __init__(self, command: str, game: Game, timeout: float) -> None:
        if not isinstance(game, Go | Othello):
            raise RandoriError(f"a GTP engine plays Go or Othello, not {game.name}")
        self.game = game
        self._create_client = partial(GtpClient, command, game, timeout)
        self._clients = [self._create_client()]

    def _map_games[T](self, request: Callable[[GtpClient, Array], T], moves: Array) -> list[T]:
        """Call `request` for each row of `moves` [n, max_moves], on whichever client is idle."""
        for client in [client for client in self._clients if not client.is_responsive]:
            self._clients.remove(client)  # The loop below replaces it.
            client.close()
        while len(self._clients) < min(max(1, len(moves)), count_allowed_cores(), MAX_PROCESSES):
            self._clients.append(self._create_client())
        pending_indices = iter(range(len(moves)))
        responses = {}
        stop_event = Event()  # Set after a failure or an interrupt, so no new request starts.

        def run_requests(client: GtpClient) -> None:
            try:
                for index in pending_indices:
                    if stop_event.is_set():
                        return
                    responses[index] = request(client, moves[index])
            except BaseException:
                stop_event.set()
                raise

        with ThreadPoolExecutor(len(self._clients)) as executor:
            try:
                list(executor.map(run_requests, self._clients))
            finally:
                stop_event.set()
        return [responses[index] for index in range(len(moves))]

    def select_actions(self, states: Array, moves: Array | None = None) -> PolicyOutput:
        assert moves is not None, "a GTP engine needs the moves that led to each state"
        actions = np.full(len(states), self.game.num_actions - 1)  # The pass.
        has_choice = self.game.legal(states)[:, :-1].any(axis=1)
        actions[has_choice] = self._map_games(GtpClient.generate_move, moves[has_choice])
        unknown_values = np.full(len(actions), np.nan)
        policies = (actions[:, None] == np.arange(self.game.num_actions)).astype(np.float32)
        return PolicyOutput(actions, unknown_values, unknown_values, policies)

    def claim_removed_cells(self, moves: Array) -> list[Array | None]:
        return self._map_games(GtpClient.request_dead_stones, moves)

    def close(self) -> None:
        for client in self._clients:
            client.close()
