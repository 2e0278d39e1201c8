FROM rust:1.95-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends gnupg iproute2 python3 time unzip \
    && rm -rf /var/lib/apt/lists/* \
    && rustup component add clippy rust-src rustfmt \
    && useradd --create-home --shell /bin/bash developer

ENV CARGO_HOME=/home/developer/.cargo
