#!/usr/bin/env bash
# Builds one interpreter's manylinux wheel into dist/, with profile-guided optimisation. `make wheels` runs it.
# `maturin build --pgo` would do the same, but zig cannot link an instrumented library.
set -euo pipefail
cd "$(dirname "$0")/.."

python=$("$1" -c 'import sys; print(sys.executable)')
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

build() {
  PATH=$PWD/.venv-wheels/bin:$PATH maturin build --release --locked --zig --compatibility manylinux2014 \
    --interpreter "$python" --target-dir "$scratch/target" "$@"
}

# Only rustup's copy is sure to read what this rustc writes.
profdata=$(rustc --print target-libdir)/../bin/llvm-profdata
if ! [ -x "$profdata" ] && ! rustup component add llvm-tools; then
  build --out dist
  echo "warning: the wheel for $python was built WITHOUT PGO, which needs rustup's llvm-tools" >&2
  exit
fi

# The system's linker takes over, but --zig stays: without it the symbols would get other names.
RUSTFLAGS="-Cprofile-generate=$scratch/raw -Clinker=cc" build --quiet --auditwheel skip --out "$scratch"
"$python" -m venv "$scratch/venv"
"$scratch/venv/bin/pip" install --quiet --no-compile "$scratch"/*.whl
"$scratch/venv/bin/python" -E -m release.train
"$profdata" merge --output "$scratch/profile" "$scratch/raw"

RUSTFLAGS="-Cprofile-use=$scratch/profile -Cllvm-args=-pgo-warn-missing-function" \
  build --out "$scratch/optimised" 2>&1 | tee "$scratch/log"
if grep -q 'no profile data available' "$scratch/log"; then
  echo "error: the profile does not fit the build, so it optimised nothing" >&2
  exit 1
fi
mkdir -p dist
mv "$scratch"/optimised/*.whl dist
