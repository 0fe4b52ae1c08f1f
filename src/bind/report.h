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
/* Draws the bar although standard error is a pipe, where a notebook's server finds it. Notes go to standard
 * output, since the other is shown in red. */
void ws_report_in_notebook(void);
/* For a worker, whose parent does the telling: hides warnings too. */
void ws_report_mute(void);

void ws_report_note(const char *message);
void ws_report_warning(const char *message);
