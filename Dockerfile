# Any image with Rust and a C compiler for glibc will do. scripts/build-image.sh makes one where none can be pulled.
ARG BUILDER=rust:1.95-bookworm
FROM ${BUILDER} AS build
ARG PROFILE=release
WORKDIR /src
COPY . .
# A static glibc keeps the image to one file. musl's allocator would cost every request.
# The target is named so that the flag does not reach build scripts and macros.
RUN RUSTFLAGS="-C target-feature=+crt-static" cargo install --locked --path . --root /out --profile "$PROFILE" \
      --target "$(rustc -vV | sed -n 's/^host: //p')" \
 && strip /out/bin/berth \
 && rm -r target

FROM scratch
LABEL org.opencontainers.image.title="Berth" \
      org.opencontainers.image.description="An admission webhook that decides where a pod may land" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /out/bin/berth /berth
USER 65532:65532
EXPOSE 8443
ENTRYPOINT ["/berth"]
CMD ["serve", "--listen=:8443"]
