# Builds the release files, tries each, and keeps them as the run's artifacts. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel-and-archive:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 150
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: "1.95.0"
          # On Linux this builds in a container with an old glibc. macOS ignores it.
          manylinux: "2_28"
          args: --release --compression-level 9 --out dist
      - name: Try the wheel
        run: |
          python -m pip install dist/*.whl
          cd "$RUNNER_TEMP"
          endolake demo --quiet
          python -c 'import endolake; assert endolake.sql("FROM segments").num_rows'
      - name: Pack the wheel's program as an archive
        run: |
          folder=endolake-$(endolake --version | cut -d ' ' -f 2)-$TARGET
          mkdir "$folder"
          cp "$(command -v endolake)" LICENSE README.md "$folder"
          tar -czf "dist/$folder.tar.gz" "$folder"
          cd dist
          shasum -a 256 -- *.whl *.tar.gz > "$folder.sha256"
      - uses: actions/upload-artifact@v4
        with:
          name: endolake-${{ matrix.target }}
          path: dist
          if-no-files-found: error

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build and try the image
        shell: bash
        run: |
          docker build --file deploy/Dockerfile --tag endolake .
          docker run --rm endolake demo --quiet
          docker save endolake | gzip > endolake-image.tar.gz
      - uses: actions/upload-artifact@v4
        with:
          name: endolake-image
          path: endolake-image.tar.gz
          if-no-files-found: error
