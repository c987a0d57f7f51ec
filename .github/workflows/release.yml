name: Release
on:
  push:
    tags: ["v*"]

jobs:
  build:
    strategy:
      matrix:
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.95
      - run: cargo test --locked
      - run: pipx run maturin build --locked --release --out dist
      - name: Pack the binary
        run: |
          mkdir turnscope
          cp LICENSE README.md "target/release/turnscope${{ runner.os == 'Windows' && '.exe' || '' }}" turnscope
          tar czf "dist/turnscope-$GITHUB_REF_NAME-$RUNNER_OS-$RUNNER_ARCH.tar.gz" turnscope
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --notes-file CHANGELOG.md
        env:
          GH_TOKEN: ${{ github.token }}
