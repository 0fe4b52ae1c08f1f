#!/usr/bin/env bash
# Builds whistler inside an image, from the copy of the source in /usr/src/whistler, which it then removes.
# The compiler stays, because ws.kernel uses it.
set -euo pipefail
cd /usr/src/whistler

scripts/setup.sh build mpi
make -j"$(nproc)" PREFIX=/usr/local ${CUDA_ARCHS:+CUDA_ARCHS="$CUDA_ARCHS"} install
apt-get clean
cd /
rm -rf /var/lib/apt/lists/* /usr/src/whistler
whistler devices
