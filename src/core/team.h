/* The first failure among a team of threads. */
#pragma once
#include <stdatomic.h>

#include "core/error.h"

typedef struct {
    atomic_bool failed;
    ws_error *err;
} ws_team;

/* Returns `ok`. If it is false, and no other thread has failed, keeps `own` as the team's error. */
static inline bool ws_team_check(ws_team *team, bool ok, const ws_error *own) {
    if (!ok && !atomic_exchange(&team->failed, true)) *team->err = *own;
    return ok;
}
