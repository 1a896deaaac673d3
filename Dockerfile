FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# A static glibc keeps the image to one file. musl's allocator would cost every request.
# The target is named so that the flag does not reach build scripts and macros.
RUN target="$(rustc -vV | sed -n 's/^host: //p')" \
 && RUSTFLAGS="-C target-feature=+crt-static" cargo build --release --locked --target "$target" \
 && strip -o /berth "target/$target/release/berth"

FROM scratch
COPY --from=build /berth /berth
USER 65532:65532
EXPOSE 8443
ENTRYPOINT ["/berth"]
CMD ["serve", "--listen=:8443"]
