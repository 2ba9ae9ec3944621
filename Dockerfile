# Agents use this image's programs. Extend it with the toolchains that your projects need.
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap git git-lfs gnupg openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && git config --system safe.directory '*'

# The id must be able to write to the mounted repositories.
ARG UID=1000
RUN useradd --create-home --uid "$UID" devorch && install -d -o devorch -m 700 /data

COPY requirements.txt /src/
RUN pip install --no-cache-dir -r /src/requirements.txt
COPY . /src
RUN pip install --no-cache-dir --no-deps /src

# Outside engines, at their tested versions. For example "claude-code codex".
ARG ENGINES=""
RUN if [ -n "$ENGINES" ]; then \
        packages=$(python -m agents.engines $ENGINES) \
        && apt-get update \
        && apt-get install -y --no-install-recommends nodejs npm ripgrep \
        && npm install --global $packages \
        && rm -rf /var/lib/apt/lists/* /root/.npm; \
    fi

USER devorch
ENV DEVORCH_HOME=/data
WORKDIR /data
CMD ["devorch", "help"]
