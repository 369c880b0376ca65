"""Chess, as a wrapper of python-chess's `Board`. It needs `pip install chess`."""

import chess
import numpy as np

from randori.games import GameState


def generate_moves():
    """Yield the 1,968 moves that are legal in some position."""
    for start in chess.SQUARES:
        board = chess.BaseBoard.empty()
        board.set_piece_at(start, chess.Piece(chess.QUEEN, chess.WHITE))
        for end in board.attacks(start) | chess.BB_KNIGHT_ATTACKS[start]:
            yield chess.Move(start, end)
            ranks = chess.square_rank(start), chess.square_rank(end)
            if ranks in ((6, 7), (1, 0)) and chess.square_distance(start, end) == 1:
                for piece_type in (chess.KNIGHT, chess.BISHOP, chess.ROOK, chess.QUEEN):
                    yield chess.Move(start, end, piece_type)


class Chess(GameState):
    all_moves = tuple(generate_moves())
    player_names = ("White", "Black")

    def __init__(self, fen: str = chess.STARTING_FEN):
        self.board = chess.Board(fen)

    def get_current_player(self):
        return 0 if self.board.turn == chess.WHITE else 1

    def list_legal_moves(self):
        return self.board.legal_moves

    def play_move(self, move):
        self.board.push(move)

    def is_terminal(self):
        return self.board.is_game_over() or self.board.is_repetition()

    def get_winner(self):
        return 1 - self.get_current_player() if self.board.is_checkmate() else None

    def get_observation(self, player):
        """The pieces, the castling rights, the en passant square, and ones if Black is to move."""
        board = self.board
        masks = [board.pieces_mask(kind, color) for color in chess.COLORS for kind in range(1, 7)]
        en_passant_mask = 1 << board.ep_square if board.ep_square else 0
        masks += [board.castling_rights, en_passant_mask, chess.BB_ALL * player]
        bits = np.unpackbits(np.array(masks, "<u8").view(np.uint8), bitorder="little")
        return bits.reshape(-1, 8, 8)

    def copy(self):
        duplicate = object.__new__(type(self))
        duplicate.board = self.board.copy(stack=self.board.halfmove_clock)  # For repetitions.
        return duplicate

    def __str__(self):
        return str(self.board)
