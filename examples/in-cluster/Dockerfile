# From the repository's top: docker build -f examples/in-cluster/Dockerfile -t poolwright .
FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --features vendored-openssl

# The release workflow gives its own binaries in place of this stage, and so compiles nothing.
FROM scratch AS binaries
ARG TARGETARCH
COPY --from=build /src/target/release/poolwright /$TARGETARCH/poolwright

FROM gcr.io/distroless/cc-debian12:nonroot
ARG TARGETARCH
COPY --from=binaries /$TARGETARCH/poolwright /usr/local/bin/poolwright
ENV HOME=/home/nonroot
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/poolwright"]
