# Builds and smoke-tests the kit for each system. Settings of the repository that it reads:
#   variable TORCH_CPU_INDEX  the address of PyTorch's index of CPU builds, for Linux
#   variable SIGN_WINDOWS, SIGN_MACOS  optional: a program that signs the kit's folder
#   secret SIGNING_KEY  optional: given to that program
name: Kits

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  kit:
    name: ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-22.04, archive: tar.gz, screen: xvfb-run -a, torch: "${{ vars.TORCH_CPU_INDEX }}" }
          - { os: windows-2022, archive: zip, sign: "${{ vars.SIGN_WINDOWS }}" }
          - { os: macos-15, archive: tar.gz, sign: "${{ vars.SIGN_MACOS }}" }
    defaults:
      run:
        shell: bash
    env:
      TORCH_INDEX: ${{ matrix.torch }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install a screen, and the libraries of a Linux desktop
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y xvfb xdotool libegl1 libgl1 libxkbcommon-x11-0 libxcb-shape0 libxcb-randr0
      - name: Build and sign
        env:
          SIGN: ${{ matrix.sign }}
          SIGNING_KEY: ${{ secrets.SIGNING_KEY }}
        run: |
          python -m pip install packaging
          python packaging/build.py --torch-index "$TORCH_INDEX" --sign "$SIGN"
      - name: Use the kit
        run: ${{ matrix.screen }} python packaging/prove.py kit dist/*.${{ matrix.archive }}
      - name: Install with pip
        run: python packaging/prove.py pip --torch-index "$TORCH_INDEX"
      - uses: actions/upload-artifact@v4
        with:
          name: kit-${{ runner.os }}
          path: dist/
          compression-level: 0
