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
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # It installs the newest Python, and on x86-64 the QEMU that has SME2.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: make run, and the tests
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
