# From the repository's top: docker build -f examples/in-cluster/Dockerfile -t poolwright .
FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --features vendored-openssl

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/poolwright /usr/local/bin/poolwright
ENV HOME=/home/nonroot
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/poolwright"]
