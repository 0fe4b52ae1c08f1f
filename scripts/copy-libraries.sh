#!/usr/bin/env bash
# copy-libraries.sh FOLDER PROGRAM...: copies in the shared libraries that the programs load, less those
# that must be the node's own: the C and C++ run times and the GPU's driver.
set -euo pipefail
folder=$1
shift
own='^(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util|stdc\+\+|gcc_s|cuda))\.so'

mkdir -p "$folder"
ldd "$@" | awk '$2 == "=>" { print $1, $3 }' | sort -u | while read -r name path; do
    [[ $name =~ $own || $path -ef $folder/$name ]] || install -m 644 "$path" "$folder/$name"
done
