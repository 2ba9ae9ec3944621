# Agents use this image's programs. It has each one that `devorch init` writes into a command.
FROM python:3.11-slim-trixie

# Debian's packages for compiled languages. Drop those that you do not use, and add your own.
ARG PACKAGES="build-essential cargo default-jdk-headless golang-go gradle maven"
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        bubblewrap git git-lfs gnupg nodejs npm openssh-client ripgrep $PACKAGES \
    && rm -rf /var/lib/apt/lists/* \
    && git config --system safe.directory '*'

# Poetry and PDM each get an environment of their own, since their dependencies clash with ours.
RUN export UV_TOOL_DIR=/usr/local/share/uv UV_TOOL_BIN_DIR=/usr/local/bin UV_NO_CACHE=1 \
    && pip install --no-cache-dir uv \
    && uv tool install 'poetry>=2,<3' \
    && uv tool install 'pdm[locked]>=2,<3' \
    && npm install --global pnpm@10 yarn@1 \
    && rm -rf /root/.npm

# The id must be able to write to the mounted repositories. It may be one in use, such as 0.
ARG UID=1000
RUN useradd --create-home --non-unique --uid "$UID" devorch \
    && install -d -o devorch -m 700 /data /repos

COPY requirements.txt /src/
RUN pip install --no-cache-dir -r /src/requirements.txt
COPY . /src
RUN pip install --no-cache-dir --no-deps /src

# Outside engines, at their tested versions. For example "claude-code codex".
ARG ENGINES=""
RUN if [ -n "$ENGINES" ]; then \
        packages=$(python -m agents.engines $ENGINES) \
        && npm install --global $packages \
        && rm -rf /root/.npm; \
    fi

USER devorch
ENV DEVORCH_HOME=/data
WORKDIR /data
CMD ["devorch", "help"]
