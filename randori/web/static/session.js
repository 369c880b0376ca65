// The games and settings of this tab. They live in the page, and in its storage across a reload.

export const CHANCE = -1; // The side of a chance outcome.
export const ALL_SIDES = "both";
export const NO_SIDE = "none"; // The person watches.
const MAX_PREVIOUS_GAME_COUNT = 20;

// `record` has the fields of the server's `BoardRequest` that describe a game. `values` has, for
// each ply, the players' values that are known. The PLAYER and chance do not move in a loaded game.
function createGame(record, isLoaded = false) {
  return { record, isLoaded, ply: record.moves.length, values: [] };
}

export class Session {
  #config;
  #storageKey;

  constructor(config) {
    this.#config = config;
    this.#storageKey = `randori ${config.game} ${config.player} ${config.storage_id}`;
    const saved = JSON.parse(sessionStorage.getItem(this.#storageKey));
    const side = config.is_watched ? NO_SIDE : String(config.side);
    const defaults = { side, strength: config.simulations, overlay: "" };
    this.settings = { ...defaults, ...saved?.settings };
    if (!config.levels.includes(Number(this.settings.strength))) {
      this.settings.strength = config.simulations;
    }
    this.game = saved?.game ?? this.#createNewGame();
    this.previousGames = saved?.previousGames ?? []; // The most recent one is last.
  }

  // With hidden information, the server holds the game, and `moves` has what `seat` has seen.
  #createNewGame() {
    if (!this.#config.has_hidden_information) return createGame({ moves: [] });
    const { side } = this.settings;
    const seat = side === NO_SIDE ? this.#config.side : Number(side);
    return createGame({ moves: [], id: crypto.randomUUID(), seat });
  }

  get isOnServer() {
    return Boolean(this.game.record.id);
  }

  save() {
    sessionStorage.setItem(this.#storageKey, JSON.stringify(this));
  }

  get moves() {
    return this.game.record.moves;
  }

  get isAtEnd() {
    return this.game.ply === this.moves.length;
  }

  // The result that applies to the displayed position: a recorded one, or a resignation.
  get result() {
    return this.isAtEnd ? this.game.record.result : null;
  }

  get isPlayingAllSides() {
    return this.game.isLoaded || this.settings.side === ALL_SIDES;
  }

  isHuman(side) {
    if (side === CHANCE) return this.game.isLoaded;
    return this.isPlayingAllSides || this.settings.side === String(side);
  }

  // In a game with hidden information, another seat means another game.
  selectSide(side) {
    this.settings.side = side;
    const isSameSeat = this.isOnServer && [NO_SIDE, String(this.game.record.seat)].includes(side);
    if (!this.#config.has_hidden_information) this.game.isLoaded = false;
    else if (!isSameSeat) this.startNewGame();
  }

  // The ply of the person's last move before the displayed position, or -1.
  get lastHumanPly() {
    return this.moves.slice(0, this.game.ply).findLastIndex(([side]) => this.isHuman(side));
  }

  // The moves of a game on the server are final, since they reveal information.
  get undoPly() {
    return this.isOnServer ? -1 : this.lastHumanPly;
  }

  buildRequest() {
    return {
      ...this.game.record,
      ply: this.game.ply,
      simulations: Number(this.settings.strength),
      human_sides: [...this.#config.sides.keys()].filter((side) => this.isHuman(side)),
    };
  }

  setVisibleMoves(moves) {
    if (this.isAtEnd) this.game.ply = moves.length;
    this.game.record.moves = moves;
  }

  goToPly(ply) {
    this.game.ply = Math.max(0, Math.min(ply, this.moves.length));
  }

  get #isWorthRetaining() {
    return this.moves.length > 0 || this.game.isLoaded;
  }

  #replaceGame(game) {
    if (this.#isWorthRetaining) this.previousGames.push(this.game);
    this.previousGames = this.previousGames.slice(-MAX_PREVIOUS_GAME_COUNT);
    this.game = game;
  }

  startNewGame() {
    this.#replaceGame(this.#createNewGame());
  }

  openRecord(record) {
    this.#replaceGame(createGame(record, true));
  }

  // Rotates the games, so that repeated calls visit all of them.
  restorePreviousGame() {
    if (this.#isWorthRetaining) this.previousGames.unshift(this.game);
    this.game = this.previousGames.pop();
    if (this.isOnServer && this.settings.side !== NO_SIDE) {
      this.settings.side = String(this.game.record.seat);
    }
  }

  // Continues in a copy of the game that ends at the displayed position and has no result.
  #branchGame() {
    const { record, ply, values, isLoaded } = this.game;
    const branchRecord = {
      ...record,
      moves: this.moves.slice(0, ply),
      next_player: this.moves[ply]?.[0] ?? record.next_player,
      result: null,
      toggled_cells: [],
    };
    this.#replaceGame({ record: branchRecord, isLoaded, ply, values: values.slice(0, ply + 1) });
  }

  resumeAgainstPlayer() {
    this.#branchGame();
    this.game.isLoaded = false;
    Object.assign(this.game.record, { player_names: null, properties: {} });
  }

  playMove(side, action) {
    const [nextSide, nextAction] = this.moves[this.game.ply] ?? [];
    if (nextSide === side && nextAction === action) {
      // The game already continues with this move, and with the replies and outcomes after it.
      do this.game.ply += 1;
      while (!this.isAtEnd && !this.isHuman(this.moves[this.game.ply][0]));
      return;
    }
    if (!this.isAtEnd || this.result) this.#branchGame();
    this.game.ply = this.moves.push([side, action]);
    this.game.record.next_player = null;
  }

  resignGame(side) {
    this.game.record.result = { termination: "resignation", winner: 1 - side };
  }

  toggleGroup(cell) {
    const { record } = this.game;
    record.toggled_cells = [...(record.toggled_cells ?? []), cell];
  }
}
