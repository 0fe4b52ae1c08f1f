/* What the user is told on standard error while work runs. */
#pragma once
#include <stdbool.h>

/* Quiet hides progress and notes, but never a warning. */
void ws_report_quiet(bool quiet);

/* A bar with the rate and the time left, on a terminal only. It goes when the task is done. */
void ws_report_progress(const char *task, double done_s, double total_s); /* which may be INFINITY */
/* Removes the bar of a task that stopped early. */
void ws_report_clear(void);

/* Any text in the bar's place; "" removes it. False if there is no terminal to show it on. */
bool ws_report_status(const char *text);
/* For a notebook, whose server finds the bar in standard error: draws it although that is a pipe. */
void ws_report_as_terminal(void);
/* For a worker, whose parent does the telling: hides warnings too. */
void ws_report_mute(void);

void ws_report_note(const char *message);
void ws_report_warning(const char *message);
