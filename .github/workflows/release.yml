# A tag such as v0.1.0 becomes an image and a release, whose file names action/run and cargo-binstall rely on.
# The repository needs the setting for immutable releases, and the image's package has to be made public once.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-musl}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
          - {runner: macos-15-intel, target: x86_64-apple-darwin}
          - {runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install stable --profile minimal --target "$TARGET" && rustup default stable
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - run: cargo build --release --locked --features vendored-openssl --target "$TARGET"
      - name: Check the version, and pack
        run: |
          cp "target/$TARGET/release/poolwright" .
          test "$(./poolwright --version)" = "poolwright ${GITHUB_REF_NAME#v}"
          tar -czf "poolwright-$TARGET.tar.gz" poolwright LICENSE
      - name: Check that it is static
        if: runner.os == 'Linux'
        run: file poolwright | grep -E 'static(ally|-pie) linked'
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: poolwright-*.tar.gz
          if-no-files-found: error

  image:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          pattern: "*-linux-musl"
          merge-multiple: true
      - name: Unpack the binaries
        run: |
          mkdir -p binaries/amd64 binaries/arm64
          tar -xzf poolwright-x86_64-unknown-linux-musl.tar.gz -C binaries/amd64
          tar -xzf poolwright-aarch64-unknown-linux-musl.tar.gz -C binaries/arm64
      - name: Build the image, try it, and push it
        env:
          TOKEN: ${{ github.token }}
        run: |
          version=${GITHUB_REF_NAME#v}
          image=ghcr.io/${GITHUB_REPOSITORY,,}:$version
          build() {
            docker buildx build --file examples/in-cluster/Dockerfile --build-context binaries=binaries --tag "$image" \
              --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
              --label "org.opencontainers.image.revision=$GITHUB_SHA" "$@" .
          }
          docker buildx create --use
          build --load
          test "$(docker run --rm --read-only "$image" --version)" = "poolwright $version"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          build --platform linux/amd64,linux/arm64 --push

  publish:
    needs: [build, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Record the checksums and the source
        run: |
          sha256sum poolwright-*.tar.gz >SHA256SUMS
          bash -c 'source action/lib.sh && source_digest' >SOURCE
      - name: Publish, and check that the files cannot be replaced
        run: |
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes poolwright-*.tar.gz SHA256SUMS SOURCE
          if [ "$(gh api "repos/$GH_REPO/releases/tags/$GITHUB_REF_NAME" --jq .immutable)" != true ]; then
            echo "::error::a pinned commit does not fix this release's binaries; turn on immutable releases"
            exit 1
          fi
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
