"""The text interface of `randori play`."""

import sys
from typing import TextIO

from randori.arena.interactive import format_score
from randori.arena.live_game import LiveGame
from randori.core.errors import RandoriError
from randori.games.information_state import list_visible_plies
from randori.games.rules import CHANCE, MOVER

HELP_TEXT = "Type a move, or: moves, hint, undo, quit."
MAX_LISTED_MOVES = 12  # In the message about an invalid move, and in a hint.


class TerminalGame:
    """A `LiveGame` whose person types moves on stdin or, if `is_watched`, only reads the output."""

    def __init__(self, live_game: LiveGame, is_watched: bool, output: TextIO) -> None:
        self._live_game = live_game
        self._game = live_game.game
        self._is_watched = is_watched
        self._output = output

    def _print_message(self, text: str, end: str = "\n") -> None:
        print(text, end=end, file=self._output, flush=True)

    def play_game(self) -> str:
        """Play until the game ends or the person quits, and return the result as text."""
        live_game = self._live_game
        if not self._is_watched:
            self._print_message(f"You are {self._game.sides[live_game.seat]}. {HELP_TEXT}")
        while not (ending := live_game.describe_ending()):
            if live_game.is_seat_to_move:
                self._print_position()
            if live_game.is_seat_to_move and not self._is_watched:
                if not self._read_human_move():
                    return "Unfinished"
            elif (action := live_game.select_automatic_move()) is None:
                return f"{self._game.sides[live_game.state[MOVER]]} resigns"
            else:
                self._print_move(action)
                live_game.play_move(action)
        self._print_position()
        return ending.text

    def _print_position(self) -> None:
        live_game = self._live_game
        self._print_message(f"\n{self._game.show_to(live_game.state, live_game.seat)}\n")
        if (scores := live_game.get_visible_scores()) is None:
            return
        if len(scores) == 1:
            self._print_message(f"Score: {format_score(scores[0])}")
            return
        pairs = zip(self._game.sides, map(format_score, scores), strict=True)
        self._print_message(f"Scores: {', '.join(map(' '.join, pairs))}")

    def _print_move(self, action: int) -> None:
        state = self._live_game.state
        if not list_visible_plies(self._game, [state], self._live_game.seat):
            return
        name = self._game.name_at(state, action)
        if state[MOVER] == CHANCE:
            self._print_message(f"Chance: {name}.")
        else:
            self._print_message(f"{self._game.sides[state[MOVER]]} plays {name}.")

    def _read_human_move(self) -> bool:
        """Read commands until one changes the position. Return False if the person quits."""
        position = self._live_game.position
        legal_actions = position.legal_actions
        legal_names = [position.format_action(action) for action in legal_actions]
        while True:
            self._print_message("Your move: ", end="")
            line = sys.stdin.readline()
            text = line.strip(" \t\r\n\ufeff")
            command = text.lower()
            if not line:
                return False
            # A legal move takes precedence over a command of the same name.
            if (action := self._parse_action(text)) in legal_actions:
                self._live_game.play_move(action)
                return True
            if command in ("quit", "exit", "resign"):
                return False
            if command == "undo":
                if self._undo_move():
                    return True
            elif command == "hint":
                self._print_message(self._format_hint())
            elif command == "moves":
                self._print_message(" ".join(legal_names))
            elif command in ("", "help", "?"):
                self._print_message(HELP_TEXT)
            else:
                error = "is not a move of this game" if action is None else "is illegal here"
                listed_names = " ".join(legal_names[:MAX_LISTED_MOVES])
                if len(legal_names) > MAX_LISTED_MOVES:
                    listed_names += " …"
                self._print_message(f"{text[:20]!r} {error}. You can play: {listed_names}")

    def _parse_action(self, text: str) -> int | None:
        try:
            return self._live_game.position.parse_move(text)
        except RandoriError:
            return None

    def _undo_move(self) -> bool:
        if self._game.has_hidden_information:
            self._print_message("A game with hidden information has no undo.")
            return False
        is_undone = self._live_game.undo_move()
        if not is_undone:
            self._print_message("There is nothing to undo.")
        return is_undone

    def _format_hint(self) -> str:
        analysis = self._live_game.analyze_position()
        variation = analysis.principal_variation
        if not variation:
            return "Hint: resign."
        hint = f"Hint: {variation[0]}."
        if analysis.value is not None and self._game.has_scores:
            label = "further" if self._game.has_hidden_information else "final"
            hint += f" Your expected {label} score is {format_score(analysis.value)}."
        elif analysis.value is not None:
            hint += f" Your chances are {(1 + analysis.value) / 2:.0%}."
        if not (self._game.has_hidden_information and analysis.moves):
            return f"{hint} Expected: {' '.join(variation)}"
        position = self._live_game.position
        moves = sorted(analysis.moves, key=lambda move: -move["prior"])[:MAX_LISTED_MOVES]
        terms = [f"{position.format_action(move['action'])} {move['prior']:.0%}" for move in moves]
        return f"{hint} Probabilities: {', '.join(terms)}"
