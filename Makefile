BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: train test test-quick lint setup always

# make train ARGS="env=tictactoe stop.minutes=1"
train: .venv/installed
	$(BIN)/randori train $(ARGS)

# The rules, the search, the update rules and the settings. These tests train no full run.
QUICK_TESTS := tests/search/test_search.py tests/games/test_game_rules.py tests/games/test_go.py \
	tests/games/test_game_capabilities.py tests/algorithms/test_policy_gradients.py \
	tests/algorithms/test_dqn.py tests/networks/test_optimiser.py tests/inference tests/replay \
	tests/conf/test_config.py tests/cli/test_cli_handlers.py tests/test_links.py

test-quick: .venv/installed-dev
	$(BIN)/pytest -n logical --maxprocesses 4 $(QUICK_TESTS) $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -n logical --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/installed-dev

# make PYTHON=/path/to/python3.14 chooses the interpreter of a new .venv.
.venv/pyvenv.cfg: always
	@scripts/create-venv

.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	@echo "Installing Randori and its libraries; the first time takes a few minutes."
	$(INSTALL) --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --editable '.[dev]'
	@touch $@
