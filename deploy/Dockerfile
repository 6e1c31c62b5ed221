# From the repository's root: docker build -f deploy/Dockerfile -t canonhost .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --profile dist --locked

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /var/lib/canonhost canonhost
COPY --from=build /source/target/dist/canonhost /usr/local/bin/
USER canonhost
WORKDIR /var/lib/canonhost
# Without CANONHOST_DATABASE_URL, the ledger is a SQLite file here.
VOLUME /var/lib/canonhost
ENV CANONHOST_LISTEN=0.0.0.0:8080 CANONHOST_ADMIN_LISTEN=0.0.0.0:8081
EXPOSE 8080 8081
ENTRYPOINT ["canonhost"]
CMD ["serve"]
