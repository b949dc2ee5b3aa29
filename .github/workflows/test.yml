name: test

on:
  push:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # It installs the QEMU that has SME2, which conda-forge builds for x86-64 alone.
      - uses: mamba-org/setup-micromamba@v2
        if: matrix.os == 'ubuntu-24.04'
        with:
          init-shell: none
      - name: make test
        run: .ci/run
      - name: Report on this machine
        if: ${{ !cancelled() }}
        run: .venv/bin/python -m pysme check >> "$GITHUB_STEP_SUMMARY"

  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      # pyproject.toml lists the wheels, and tests each with `pysme check`.
      - uses: pypa/cibuildwheel@v3.2.1
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl
