#!/usr/bin/env bash
# Fails, naming the loop, if Lua modules depend on each other in a circle, or if the folders and files at the
# top of lua/ws do. A `require` inside a function counts, and so does a module's name in a string.
set -euo pipefail
cd "$(dirname "$0")/../lua"

# Each line: a module, and one that it needs. ws/init.lua only lists them all.
needs() {
    grep -rEo --include='*.lua' 'require[ (]"ws(\.\w+)+"|"ws(\.\w+){2,}"' ws |
        sed -E '/^ws\/init\.lua/d; s/(\/init)?\.lua:[^"]*"/ /; s/"$//; s/\//./g'
}

needs | tsort >/dev/null
needs | sed -E 's/(ws\.\w+)\S*/\1/g' | tsort >/dev/null
