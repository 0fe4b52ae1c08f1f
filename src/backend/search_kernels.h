#pragma once
typedef enum { WS_LANE_MAIN, WS_LANE_AHEAD, WS_LANES } ws_lane;
#define WS_MAX_TIMERS 8
typedef struct ws_search_kernels ws_search_kernels;
