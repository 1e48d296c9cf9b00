# Hone's images. From the project's root:
#   docker build -f deploy/container/Dockerfile --target server -t hone-server .
# The other targets are worker and cuda-worker.
ARG BASE=docker.io/library/debian:12-slim
ARG MICROMAMBA=docker.io/mambaorg/micromamba:2

FROM ${MICROMAMBA} AS micromamba

# Debian 12 has neither GCC 16 nor CMake 4.4.
FROM ${BASE} AS toolchain
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates libc6-dev
COPY --from=micromamba /bin/micromamba /usr/local/bin/
RUN micromamba create --yes --prefix /opt/gcc --channel conda-forge \
      "gxx_impl_linux-$(uname -m | sed s/x86_//)=16" && \
    micromamba create --yes --prefix /opt/cmake --channel conda-forge cmake=4.4 && \
    ln -s /opt/cmake/bin/cmake /opt/cmake/bin/cpack /usr/local/bin && \
    for tool in cc c++; do \
      printf '#!/bin/sh\nexec %s --sysroot=/ "$@"\n' /opt/gcc/bin/*-gnu-$tool >/usr/local/bin/$tool && \
      chmod +x /usr/local/bin/$tool; \
    done
COPY deploy/install-packages.sh /
RUN /install-packages.sh build

FROM toolchain AS packages
COPY . /hone
WORKDIR /hone
RUN cmake --preset default -DHONE_TESTS=OFF && cmake --build build --target package

FROM ${BASE} AS installed
RUN --mount=from=packages,source=/hone/build/packages,target=/packages \
    useradd --system --uid 7070 --user-group --no-log-init hone && \
    install -d -o hone -g hone -m 700 /data /token && \
    apt-get update && \
    apt-get install --yes --no-install-recommends /packages/hone_*.deb /packages/hone-worker_*.deb && \
    rm -rf /var/lib/apt/lists/*

FROM installed AS server
RUN --mount=from=packages,source=/hone/build/packages,target=/packages \
    apt-get update && \
    apt-get install --yes --no-install-recommends /packages/hone-server_*.deb && \
    rm -rf /var/lib/apt/lists/*
USER 7070
ENV HONE_DATA=/data
VOLUME /data
EXPOSE 7070
# Without the socket, the command would start a server of its own.
HEALTHCHECK --interval=10s CMD test -S /data/server.sock && hone jobs --limit 1
ENTRYPOINT ["hone"]
CMD ["serve", "--listen", "0.0.0.0:7070"]

FROM installed AS worker
USER 7070
# A worker's one connection is to its server, and 01 is the state ESTABLISHED.
HEALTHCHECK --interval=10s CMD grep -qsE ':[0-9A-F]{4} 01 ' /proc/net/tcp /proc/net/tcp6
ENTRYPOINT ["hone", "worker"]

FROM ${BASE} AS nvrtc
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates python3-pip && \
    pip install --target /nvrtc 'nvidia-cuda-nvrtc==13.0.*'

# NVIDIA's container toolkit brings the driver.
FROM worker AS cuda-worker
COPY --from=nvrtc /nvrtc/nvidia/cu13/lib /usr/local/cuda/lib64
ENV NVIDIA_DRIVER_CAPABILITIES=compute
