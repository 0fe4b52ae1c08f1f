# From the top of the source:  docker build -f scripts/container/Dockerfile -t whistler .
# For GPUs, add:               --build-arg BASE=nvidia/cuda:13.0.1-devel-ubuntu24.04
# Keep the image to your own machines: docs/install.md says why.
ARG BASE=debian:bookworm-slim
FROM ${BASE}
ARG CUDA_ARCHS=

WORKDIR /usr/src/whistler
COPY Makefile README.md LICENSE ./
COPY docs docs
COPY examples examples
COPY kernels kernels
COPY lua lua
COPY scripts scripts
COPY src src
COPY tools tools
RUN scripts/container/install.sh

WORKDIR /data
ENTRYPOINT ["whistler"]
