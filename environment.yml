# What builds whistler, from conda-forge and without root. docs/install.md has the commands.
name: whistler
channels:
  - conda-forge
dependencies:
  - gcc
  - gxx
  - conda-gcc-specs # so that programs find this environment's libraries
  - binutils
  - make
  - pkg-config
  - lua=5.4
  - luarocks # for its copy of dkjson
  - pip # to fetch the source of ERFA
  - curl # to fetch that of libcsv
  - readline
  - cfitsio
  - fftw=*=nompi*
  - xxhash
  - libsqlite
  - cairo
  - libpng
  - freetype
  - font-ttf-dejavu-sans-mono
  - hdf5=*=nompi*
  - zeromq
  - libsodium
  # Named by the pkg-config files of those above.
  - zlib
  - expat
  - xorg-xorgproto
