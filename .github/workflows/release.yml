# A tag such as v0.1.0 publishes the image, static binaries, the chart and one-file manifests.
# It needs the repository variable IMAGE (registry and name) and the secrets REGISTRY_USER and REGISTRY_TOKEN.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  IMAGE: ${{ vars.IMAGE }}
jobs:
  image:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - name: Build, and check the version against the tag
        run: |
          version=${GITHUB_REF_NAME#v}
          docker build --tag "$IMAGE:$version-$ARCH" .
          test "$(docker run --rm "$IMAGE:$version-$ARCH" --version)" = "berth $version"
          grep -qx "appVersion: $version" deploy/chart/Chart.yaml
          docker cp "$(docker create "$IMAGE:$version-$ARCH"):/berth" "berth-linux-$ARCH"
      - name: Push
        env:
          USER_NAME: ${{ secrets.REGISTRY_USER }}
          TOKEN: ${{ secrets.REGISTRY_TOKEN }}
        run: |
          docker login "${IMAGE%%/*}" --username "$USER_NAME" --password-stdin <<<"$TOKEN"
          docker push "$IMAGE:${GITHUB_REF_NAME#v}-$ARCH"
      - uses: actions/upload-artifact@v4
        with:
          name: berth-linux-${{ matrix.arch }}
          path: berth-linux-${{ matrix.arch }}
  publish:
    needs: image
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - env:
          USER_NAME: ${{ secrets.REGISTRY_USER }}
          TOKEN: ${{ secrets.REGISTRY_TOKEN }}
          GH_TOKEN: ${{ github.token }}
        run: |
          version=${GITHUB_REF_NAME#v}
          docker login "${IMAGE%%/*}" --username "$USER_NAME" --password-stdin <<<"$TOKEN"
          docker buildx imagetools create --tag "$IMAGE:$version" "$IMAGE:$version-amd64" "$IMAGE:$version-arm64"
          sed -i "s|repository: berth|repository: $IMAGE|" deploy/chart/values.yaml
          helm package deploy/chart --destination dist
          kubectl kustomize deploy/base | sed "s|image: berth:.*|image: $IMAGE:$version|" > dist/berth.yaml
          (cd dist && sha256sum -- * > ../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" dist/* SHA256SUMS --generate-notes
