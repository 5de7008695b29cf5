# From the repository's root: docker build -f deploy/Dockerfile -t endolake .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /opt/endolake

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates ffmpeg tini \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/endolake/bin/endolake /usr/local/bin/endolake
USER 65532:65532
ENV ENDOLAKE_CACHE=/tmp/endolake ENDOLAKE_LOG=json
WORKDIR /tmp
# A container's first process ignores SIGTERM. tini passes it on, to ffmpeg too.
ENTRYPOINT ["tini", "-g", "--", "endolake"]
