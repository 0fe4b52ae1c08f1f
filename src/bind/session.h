/* The part of the session that the shell itself needs. Bindings use bind.h. */
#pragma once
#include <signal.h>

/* The signal that asked work to stop, or 0. */
extern volatile sig_atomic_t ws_session_interrupted;

/* While a live search sets the first, the first signal sets the second instead, which ends its data. */
extern volatile sig_atomic_t ws_session_live, ws_session_ending;
