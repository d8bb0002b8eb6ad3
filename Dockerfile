FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --locked --profile dist \
    && install -D target/dist/toolgate /out/toolgate \
    && mkdir -p /out/lib/toolgate

# glibc and the certificate authorities, with no shell and no package manager.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out/toolgate /usr/local/bin/toolgate
# A new volume takes the owner of the folder that it is mounted on.
COPY --from=build --chown=65532:65532 /out/lib /var/lib
USER 65532:65532
WORKDIR /etc/toolgate
# A config without `state` then keeps it below /var/lib/toolgate.
ENV XDG_STATE_HOME=/var/lib
EXPOSE 8420 8421
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["toolgate", "ready"]
ENTRYPOINT ["toolgate"]
CMD ["serve"]
