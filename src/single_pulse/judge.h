/* Whether a measured pulse is to be believed. */
#pragma once
#include "single_pulse/shapes.h"

/* Sets the score and the reason from the rest of its evidence. */
void ws_judge(const ws_fit_options *options, ws_pulse *pulse);
