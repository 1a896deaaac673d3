# A tag such as v0.3.0 publishes the image, binaries, the chart and one-file manifests; docs/install.md lists them.
# It needs the repository variable IMAGE (registry and name) and the secrets REGISTRY_USER and REGISTRY_TOKEN.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  IMAGE: ${{ vars.IMAGE }}
  RUSTUP_TOOLCHAIN: "1.95"
  BERTH_PINNED_TOOLS: "true"
jobs:
  ci:
    uses: ./.github/workflows/ci.yml
  linux:
    needs: ci
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - name: Build the image, and take the binary from it
        run: |
          tag=$IMAGE:${GITHUB_REF_NAME#v}-$ARCH
          docker build --tag "$tag" --label "org.opencontainers.image.version=${GITHUB_REF_NAME#v}" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" .
          test "$(docker run --rm "$tag" --version)" = "berth ${GITHUB_REF_NAME#v}"
          docker cp "$(docker create "$tag"):/berth" "berth-linux-$ARCH"
      - name: Push
        env:
          USER_NAME: ${{ secrets.REGISTRY_USER }}
          TOKEN: ${{ secrets.REGISTRY_TOKEN }}
        run: |
          docker login "${IMAGE%%/*}" --username "$USER_NAME" --password-stdin <<<"$TOKEN"
          docker push "$IMAGE:${GITHUB_REF_NAME#v}-$ARCH"
      - uses: actions/upload-artifact@v7
        with:
          name: berth-linux-${{ matrix.arch }}
          path: berth-linux-${{ matrix.arch }}
  macos:
    needs: ci
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: macos-15-intel}
          - {arch: arm64, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - name: Build, and see that it finds the README's mistake
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          cargo build --release --locked
          cp target/release/berth "berth-darwin-$ARCH"
          "./berth-darwin-$ARCH" validate examples/web.yaml > report.txt || test $? = 1
          grep affinity-unsatisfiable report.txt
      - uses: actions/upload-artifact@v7
        with:
          name: berth-darwin-${{ matrix.arch }}
          path: berth-darwin-${{ matrix.arch }}
  publish:
    needs: [linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      artifact-metadata: write
      attestations: write
      contents: write
      id-token: write
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v3
        with: {micromamba-version: 2.9.0-0}
      - uses: actions/download-artifact@v8
        with: {path: dist, merge-multiple: true}
      - name: Join the images of both architectures
        id: image
        env:
          USER_NAME: ${{ secrets.REGISTRY_USER }}
          TOKEN: ${{ secrets.REGISTRY_TOKEN }}
        run: |
          tag=$IMAGE:${GITHUB_REF_NAME#v}
          docker login "${IMAGE%%/*}" --username "$USER_NAME" --password-stdin <<<"$TOKEN"
          docker buildx imagetools create --tag "$tag" "$tag-amd64" "$tag-arm64"
          digest=$(docker buildx imagetools inspect "$tag" --format '{{json .Manifest}}' | jq --raw-output .digest)
          echo "digest=$digest" >> "$GITHUB_OUTPUT"
      - run: scripts/package.sh dist "$IMAGE" "$DIGEST"
        env:
          DIGEST: ${{ steps.image.outputs.digest }}
      # A private repository can have attestations only with Enterprise Cloud, and its release must not fail for that.
      - name: Provenance of the files
        if: ${{ !github.event.repository.private }}
        uses: actions/attest@v4
        with:
          subject-checksums: dist/SHA256SUMS
      - name: Provenance of the image
        if: ${{ !github.event.repository.private }}
        uses: actions/attest@v4
        with:
          subject-name: ${{ vars.IMAGE }}
          subject-digest: ${{ steps.image.outputs.digest }}
          push-to-registry: true
      - name: The image's SBOM
        if: ${{ !github.event.repository.private }}
        uses: actions/attest@v4
        with:
          subject-name: ${{ vars.IMAGE }}
          subject-digest: ${{ steps.image.outputs.digest }}
          sbom-path: dist/berth.spdx.json
          push-to-registry: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
