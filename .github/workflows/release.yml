# Publishes the release archives when a version tag is pushed.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  archive:
    strategy:
      matrix:
        # The oldest systems on offer, since a binary needs at least the glibc that it was built with.
        os: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag names this version
        run: test "$GITHUB_REF_NAME" = "v$(cargo pkgid | sed 's/.*[#@]//')"
      - run: .ci/archive archives
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: archives

  publish:
    needs: archive
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: archives
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" archives/* --verify-tag --notes "CHANGELOG.md in each archive lists the changes."
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
