# From the repository's root: docker build -f deploy/Dockerfile -t canonhost .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --profile dist --locked

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && groupadd --system --gid 999 canonhost \
    && useradd --system --uid 999 --gid 999 --create-home --home-dir /var/lib/canonhost canonhost
COPY --from=build /source/target/dist/canonhost /usr/local/bin/
# Kubernetes can check `runAsNonRoot` only against a number.
USER 999:999
WORKDIR /var/lib/canonhost
# Without CANONHOST_DATABASE_URL, the ledger is a SQLite file here.
VOLUME /var/lib/canonhost
ENV CANONHOST_LISTEN=0.0.0.0:8080 CANONHOST_ADMIN_LISTEN=0.0.0.0:8081
# The default follows HOME, which a user that the platform chooses does not have.
ENV CANONHOST_CACHE_DIR=/var/lib/canonhost/.cache/canonhost
# Give the container CANONHOST_ADMIN_TOKEN as a secret, and a gateway CANONHOST_HASH_KEYS too, the same on every host.
# Behind a load balancer, set CANONHOST_DRAIN_TIME to the time that it takes to notice a failing /readyz. Allow that and
# 75 s more for a stop (`docker stop --time`, `terminationGracePeriodSeconds`): a call that is cut off is left in doubt.
EXPOSE 8080 8081
ENTRYPOINT ["canonhost"]
CMD ["serve"]
