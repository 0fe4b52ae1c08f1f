#!/bin/sh
# prerequisites.sh COMPILER LIBRARY...: fails, naming them, if any are missing. Installs nothing.
missing=
for program in "${1%% *}" pkg-config; do
    command -v "$program" >/dev/null || missing="$missing $program"
done
echo '#include <csv.h>' | $1 -E - >/dev/null 2>&1 || missing="$missing libcsv"
echo '#include <charconv>' | $1 -x c++ -std=c++17 -E - >/dev/null 2>&1 || missing="$missing g++"
shift
if ! pkg-config --exists "$@" 2>/dev/null; then
    for library; do
        pkg-config --exists "$library" 2>/dev/null || missing="$missing $library"
    done
fi
[ -z "$missing" ] && exit
echo "Missing, to build whistler:$missing" >&2
echo "On Debian or Ubuntu, \`scripts/setup.sh build\` installs them. Otherwise see docs/install.md." >&2
exit 1
