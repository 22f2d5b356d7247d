# Every target installs what it needs into a git-ignored folder.
PYTHON ?= python3
BIN := .venv/bin
# Spark starts its Python workers from PATH, so the environment goes first.
RUN = PATH="$(CURDIR)/$(1)/bin:$$PATH" scripts/with-java

.PHONY: demo test test-delta lint

demo: .venv/.installed  ## Compare ways to decide on generated transactions, which stay in build/demo
	@$(call RUN,.venv) costsens demo --output build/demo

test: .venv/.installed  ## The tests that need nothing but Python packages and Java
	@$(call RUN,.venv) pytest --ignore tests/delta

test-delta: .venv-delta/.installed  ## The jobs against Delta Lake, whose jars come from Maven Central
	@$(call RUN,.venv-delta) pytest tests/delta

lint: .venv/.installed  ## Style, types, layers, and the calls that Spark Connect lacks
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@if grep -rnE '\.rdd\b|sparkContext|_jvm' --include='*.py' spark_costsens; then \
		echo "The lines above use what Spark Connect does not have."; exit 1; fi

.venv/.installed: pyproject.toml
	@PYTHON="$(PYTHON)" scripts/install .venv -e '.[dev,mlflow]'

# Delta Lake supports only some versions of pyspark, so it gets an environment of its own.
.venv-delta/.installed: pyproject.toml
	@PYTHON="$(PYTHON)" scripts/install .venv-delta -e . delta-spark==4.4.1 pytest hypothesis
