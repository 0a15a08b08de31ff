#!/bin/sh
# Prints a Python that can run grapharc 0.1.7, which needs 3.12 or newer.
pyenv_root=$(pyenv root 2>/dev/null)
for python in python3 python3.12 python3.13 python3.14 "$pyenv_root"/versions/3.1[2-4]*/bin/python; do
  if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; then
    echo "$python"
    exit
  fi
done
echo "the benchmarks need Python 3.12 or newer: make bench BENCH_PYTHON=/path/to/python" >&2
exit 1
