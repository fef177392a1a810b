# Builds the wheels and the source archive. A tag such as v0.1.0 also publishes them, by trusted
# publishing: the package's publisher must name this file and the environment "release".
name: release

on:
  push:
    tags: ["v[0-9]*"]
  pull_request:
    paths: [.github/workflows/release.yml, Cargo.toml, pyproject.toml]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  SMOKE_TEST: |
    import os
    import numpy as np
    import rustglm
    from rustglm.simulation import features_normal_cov_toeplitz

    X = features_normal_cov_toeplitz(20_000, 20, seed=0)
    model = rustglm.GLMRegressor().fit(X, X @ np.arange(20) + 1)
    assert model.converged_ and np.allclose(model.coef_, np.arange(20), atol=1e-6)
    assert rustglm.GLMClassifier().fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0) > 0.99
    if os.environ["GITHUB_REF_TYPE"] == "tag":
        assert os.environ["GITHUB_REF_NAME"] == f"v{rustglm.__version__}", "tag and version differ"

jobs:
  # One abi3 wheel a platform serves Python 3.11 and later. Every runner is native to its target.
  wheels:
    name: wheel (${{ matrix.target }})
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
          - { runner: windows-11-arm, target: aarch64-pc-windows-msvc }
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --locked --out dist
      - name: Smoke-test the wheel
        run: |
          python -m pip install --only-binary :all: dist/*-abi3-*.whl
          python -I -c "$SMOKE_TEST"
      - uses: actions/upload-artifact@v7
        with:
          name: dist-${{ matrix.target }}
          path: dist
          if-no-files-found: error

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - name: Build from the archive, and smoke-test it on the oldest Python
        run: |
          python -m pip install dist/*.tar.gz
          python -I -c "$SMOKE_TEST"
      - uses: actions/upload-artifact@v7
        with:
          name: dist-source
          path: dist
          if-no-files-found: error

  publish:
    if: github.event_name == 'push' && github.ref_type == 'tag'
    needs: [wheels, sdist]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: dist-*
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
