/* Which cells of which channels to leave out. */
#pragma once
#include "pipeline/model.h"
#include "rfi/clean.h"

/* Turns the scores that `model->alive` holds into 0 or 1. False if memory runs out. */
bool ws_choose_masks(ws_model *model, const uint8_t *masked, const ws_clean_options *options);
