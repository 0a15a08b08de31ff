# Builds and tries every wheel, and attaches the files to a release when one is published.
# Nothing goes to a package index, where the name is the original's.
name: Wheels

on:
  release:
    types: [published]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  wheel:
    name: ${{ matrix.platform.tag }} ${{ matrix.platform.arch }}, ${{ matrix.python }}
    runs-on: ${{ matrix.platform.runner }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13", "3.14"]
        platform:
          - { tag: manylinux, arch: x86_64, runner: ubuntu-24.04 }
          - { tag: manylinux, arch: aarch64, runner: ubuntu-24.04-arm }
          - { tag: musllinux, arch: x86_64, runner: ubuntu-24.04 }
          - { tag: musllinux, arch: aarch64, runner: ubuntu-24.04-arm }
          - { tag: macos, arch: x86_64, runner: macos-15-intel }
          - { tag: macos, arch: aarch64, runner: macos-15 }
          - { tag: windows, arch: x86_64, runner: windows-2025 }
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}

      - name: Build with zig and PGO
        if: matrix.platform.tag == 'manylinux'
        run: |
          rustup component add llvm-tools
          make wheels PYTHONS=python

      - name: Cross-compile, without PGO, which would have to run the extension
        if: matrix.platform.tag == 'musllinux'
        env:
          TARGET: ${{ matrix.platform.arch }}-unknown-linux-musl
        run: |
          rustup target add "$TARGET"
          python -m pip install --upgrade pip
          python -m pip install --group wheels
          maturin build --release --locked --zig --target "$TARGET" --compatibility musllinux_1_2 \
            --interpreter python${{ matrix.python }} --out dist

      - name: Build with PGO
        if: runner.os != 'Linux'
        run: |
          rustup component add llvm-tools
          python -m pip install --upgrade pip
          python -m pip install --group build
          maturin build --release --locked --pgo --interpreter python --out dist

      - name: Run the demo
        if: matrix.platform.tag != 'musllinux'
        run: |
          python -m pip install --only-binary=:all: dist/*.whl
          cd "$RUNNER_TEMP"
          grapharc --version | grep 'with PGO'
          grapharc demo

      # sqlite-vec, which langgraph-checkpoint-sqlite requires for its store alone, has no release for musl.
      - name: Run the demo on Alpine
        if: matrix.platform.tag == 'musllinux'
        run: |
          docker run --rm --volume "$PWD/dist:/dist:ro" --workdir /tmp python:${{ matrix.python }}-alpine sh -ec '
            pip install uv
            echo sqlite-vec | uv pip install --system --only-binary=:all: --excludes - /dist/*.whl
            grapharc --version
            grapharc demo
          '

      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.platform.tag }}-${{ matrix.platform.arch }}-${{ matrix.python }}
          path: dist/*.whl
          if-no-files-found: error

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v5
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error

  attach:
    if: github.event_name == 'release'
    needs: [wheel, sdist]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          path: dist
          merge-multiple: true
      - run: gh release upload "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --clobber
        env:
          GH_TOKEN: ${{ github.token }}
