"""Kalah on a board of any size. Its rules are compiled methods, which read the game's settings.

A player sows the seeds of one pit counterclockwise, and skips the opponent's store. A last seed in
their own store earns another move. A last seed in an empty pit of their own captures the opposite
pit, if that has seeds. When either row is empty, each player stores their remaining seeds.
"""

from randori.games import DRAWN, HEADER, MOVER, PLY, RESULT, WON_BY, Game, Rules, compile_rules


class Kalah(Game):
    """After the header, a state holds each player's pits in sowing order, and then their store."""

    name = "kalah"
    sides = ("South", "North")

    def __init__(self, pits: int = 6, seeds: int = 4):
        if min(pits, seeds) < 1:
            raise ValueError("pits and seeds must be at least 1")
        self.pits = pits
        self.seeds = seeds
        self.state_size = HEADER + 2 * (pits + 1)
        self.num_actions = pits
        self.max_moves = 10 * pits * seeds
        self.observation_shape = (2, 2, pits)
        self.rules = compile_rules(Rules(self.play_move, self.list_moves, self.write_planes))

    def start(self, count, variants=None):
        states = super().start(count, variants)
        for state in states:
            for player in range(2):
                self.get_row(state, player)[:-1] = self.seeds
        return states

    def get_row(self, state, player):
        """Return a view of the pits and the store of `player`."""
        start_index = HEADER + player * (self.pits + 1)
        return state[start_index : start_index + self.pits + 1]

    def sow_seeds(self, row, opposite_row, pit):
        """Sow `row[pit]`, and return the last seed's index in `row` followed by `opposite_row`."""
        seed_count = row[pit]
        row[pit] = 0
        index = pit
        for _ in range(seed_count):
            index = (index + 1) % (2 * self.pits + 1)
            if index <= self.pits:
                row[index] += 1
            else:
                opposite_row[index - self.pits - 1] += 1
        return index

    def play_move(self, state, action):
        row = self.get_row(state, state[MOVER])
        opposite_row = self.get_row(state, 1 - state[MOVER])
        last_index = self.sow_seeds(row, opposite_row, action)
        opposite_pit = self.pits - 1 - last_index
        if last_index < self.pits and row[last_index] == 1 and opposite_row[opposite_pit]:
            row[-1] += 1 + opposite_row[opposite_pit]
            row[last_index] = opposite_row[opposite_pit] = 0
        if not (row[:-1].any() and opposite_row[:-1].any()):
            lead = self.get_row(state, 0).sum() - self.get_row(state, 1).sum()
            state[RESULT] = DRAWN if lead == 0 else WON_BY + (lead < 0)
        if last_index != self.pits:
            state[MOVER] = 1 - state[MOVER]
        state[PLY] += 1

    def list_moves(self, state, actions):
        row = self.get_row(state, state[MOVER])
        count = 0
        for pit in range(self.pits):
            if row[pit]:
                actions[count] = pit
                count += 1
        return count

    def write_planes(self, state, planes):
        """Write the pits as they face each other to plane 0, and the stores to plane 1."""
        row = self.get_row(state, state[MOVER])
        opposite_row = self.get_row(state, 1 - state[MOVER])
        for pit in range(self.pits):
            planes[0, 0, pit] = row[pit] / self.seeds
            planes[0, 1, pit] = opposite_row[self.pits - 1 - pit] / self.seeds
        planes[1, 0] = row[-1] / (self.pits * self.seeds)
        planes[1, 1] = opposite_row[-1] / (self.pits * self.seeds)

    def move_name(self, action):
        return str(action + 1)

    def show(self, state):
        south_cells = "".join(f"{count:3}" for count in self.get_row(state, 0))
        north_cells = "".join(f"{count:3}" for count in self.get_row(state, 1)[::-1])
        return f"{north_cells}\n   {south_cells}"
