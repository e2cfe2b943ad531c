name: Build

on:
  push:
    branches: [main]
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-22.04, package: debian, result: "dist/*.deb" }
          - { os: windows-latest, package: windows, result: "dist/*-setup.exe" }
          - { os: macos-latest, package: "", result: "dist/*.tar.gz" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install Qt's libraries and a virtual screen
        if: runner.os == 'Linux'
        working-directory: installer
        run: |
          sudo apt-get update
          python -c 'import system_packages as s; print(*s.list_missing_gui_packages())' |
            xargs sudo apt-get install -y --no-install-recommends xauth xdotool xvfb
          echo "SCREEN=xvfb-run" >> "$GITHUB_ENV"
      - name: Install NSIS
        if: runner.os == 'Windows'
        run: |
          choco install nsis --yes --no-progress
          echo 'C:\Program Files (x86)\NSIS' >> "$GITHUB_PATH"
      - run: python -m pip install --constraint constraints.txt ".[test,package]"
      - run: python installer/build.py folder ${{ matrix.package }}
      - name: Smoke-test the PyInstaller directory
        run: ${{ env.SCREEN }} python installer/check.py dist/lightanomaly/lightanomaly${{ runner.os == 'Windows' && '.exe' || '' }}
      - name: Archive the directory, keeping its links and modes
        if: runner.os == 'macOS'
        run: tar -C dist -czf dist/lightanomaly-macos-arm64.tar.gz lightanomaly
      - uses: actions/upload-artifact@v4
        with:
          name: lightanomaly-${{ runner.os }}
          path: ${{ matrix.result }}
          if-no-files-found: error
