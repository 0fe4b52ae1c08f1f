/* Asking the terminal what it can show. Its answer is true over ssh too, where the environment says little.
 */
#pragma once
#include <stddef.h>

/* Sends `questions` and then a request for the device attributes, which every terminal answers, and collects
 * input up to that answer. Returns the bytes collected, keys typed meanwhile included, or -1 if standard
 * input and output are not this process's terminal or input is already waiting there. */
long ws_terminal_ask(const char *questions, char *answers, size_t room);
