# Fails when a file includes a header from a layer above its own, or Lua outside the bindings.
BEGIN {
    rank["core"] = 1
    rank["formats"] = rank["backend"] = rank["kernels"] = 2
    rank["pipeline"] = rank["stages"] = rank["rfi"] = rank["dedisperse"] = rank["sinks"] = rank["sched"] = rank["plot"] = 3
    rank["single_pulse"] = rank["periodic"] = rank["timing"] = 3
    rank["bind"] = 4
    rank["shell"] = 5
}

function refuse(why) {
    printf "%s:%d: %s\n", FILENAME, FNR, why
    failed = 1
}

FNR == 1 {
    split(FILENAME, path, "/")
    layer = path[1] == "src" ? path[2] : path[1]
    if (!(layer in rank)) refuse("src/" layer " has no place in scripts/layers.awk")
}

/^#include "/ {
    split($2, header, /["\/]/)
    if (header[2] in rank && rank[header[2]] > rank[layer]) refuse(layer " may not depend on " header[2])
}

/^#include [<"](lua|lauxlib|lualib)\.h/ && rank[layer] < rank["bind"] { refuse("only src/bind and src/shell may know Lua") }

END { exit failed }
