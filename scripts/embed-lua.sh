#!/bin/sh
# Prints C source that holds the given files from lua/, for src/shell/embedded.h.
# A library from elsewhere becomes the module ws.packaged.NAME.
set -eu

echo '#include "shell/embedded.h"'
n=0
for file; do
    n=$((n + 1))
    echo "static const unsigned char text${n}[] = {"
    od -An -v -tu1 "$file" | sed 's/[0-9][0-9]*/&,/g'
    echo '0};'
done

echo 'const ws_embedded_file ws_embedded_files[] = {'
n=0
for file; do
    n=$((n + 1))
    case $file in
    lua/*) name=${file#lua/} ;;
    *) name=ws/packaged/${file##*/} ;;
    esac
    echo "{\"$name\", text$n, sizeof text$n - 1},"
done
echo '{0}};'
