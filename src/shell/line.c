#include "shell/line.h"

#include <fcntl.h>
#include <lauxlib.h>
#include <locale.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <readline/history.h>
#include <readline/readline.h>

#include "bind/bind.h"
#include "bind/session.h"
#include "shell/guard.h"

#define HISTORY_LINES 10000
/* A signal may go to another thread and so not end the wait. */
#define POLL_MS 100
#define COMPLETER 2 /* on the stack of read_line */

/* Readline's callbacks take no argument of ours. */
static struct {
    lua_State *L;
    char *line;
    bool done;
} reading;

/* Keys that were typed for the prompt and read by something else. */
static struct {
    char keys[4096];
    size_t next, count;
} early;

/* The editor needs the user's characters. Typed code must not see them: they change what :lower and %a mean.
 */
static void use_locale(bool users) {
    setlocale(LC_CTYPE, users ? "" : "C");
}

static void on_line(char *line) {
    reading.line = line;
    reading.done = true;
    rl_callback_handler_remove();
}

/* Walks the list that the completer left on the stack. */
static char *next_match(const char *word, int count) {
    lua_rawgeti(reading.L, -1, count + 1);
    char *match = lua_type(reading.L, -1) == LUA_TSTRING ? strdup(lua_tostring(reading.L, -1)) : NULL;
    lua_pop(reading.L, 1);
    return match;
}

static char **complete(const char *word, int start, int end) {
    if (rl_completion_quote_character) return NULL; /* in a string, readline completes file names */
    rl_attempted_completion_over = 1;
    rl_completion_suppress_append = 1;
    lua_State *L = reading.L;
    lua_pushvalue(L, COMPLETER);
    lua_pushlstring(L, rl_line_buffer, (size_t)start);
    lua_pushstring(L, word);
    bool listed = lua_pcall(L, 2, 1, 0) == LUA_OK && lua_istable(L, -1);
    char **matches = listed ? rl_completion_matches(word, next_match) : NULL;
    lua_pop(L, 1);
    return matches;
}

static void abandon_line(void) {
    rl_free_line_state();
    rl_callback_sigcleanup();
    rl_point = rl_end;
    rl_redisplay();
    fputs("^C\n", rl_outstream);
    rl_callback_handler_remove();
}

/* read(prompt, completer): the line; nil at the end of input; or false and the signal that came instead. */
static int read_line(lua_State *L) {
    const char *prompt = luaL_checkstring(L, 1);
    reading.L = L;
    reading.line = NULL;
    reading.done = false;
    use_locale(true);
    rl_reset_screen_size();
    rl_callback_handler_install(prompt, on_line);
    while (!reading.done && !ws_session_interrupted) {
        struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
        bool waiting = early.next < early.count && rl_stuff_char((unsigned char)early.keys[early.next++]);
        if ((waiting || poll(&input, 1, POLL_MS) > 0) && !ws_session_interrupted) rl_callback_read_char();
    }
    if (!reading.done) abandon_line();
    use_locale(false);
    if (!reading.done) {
        lua_pushboolean(L, false);
        lua_pushinteger(L, ws_guard_take_signal());
        return 2;
    }
    lua_pushstring(L, reading.line);
    free(reading.line);
    return 1;
}

/* start(history_path or nil) */
static int start(lua_State *L) {
    rl_readline_name = "whistler";
    rl_catch_signals = 0;
    rl_change_environment = 0;
    rl_attempted_completion_function = complete;
    rl_completer_word_break_characters = " \t\n\"'.:,;=(){}[]<>+-*/%^#&|~?";
    rl_completer_quote_characters = "\"'";
    use_locale(true);
    rl_initialize();
    use_locale(false);
    /* Time stamps are what keeps an entry of several lines together in the file. */
    history_comment_char = '#';
    history_write_timestamps = 1;
    const char *path = luaL_optstring(L, 1, NULL);
    int file = path ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (file < 0) return 0;
    close(file);
    read_history(path);
    if (history_length > 2 * HISTORY_LINES) history_truncate_file(path, HISTORY_LINES);
    return 0;
}

/* remember(text, history_path or nil). Appending keeps the lines of other prompts that are open. */
static int remember(lua_State *L) {
    const char *text = luaL_checkstring(L, 1), *path = luaL_optstring(L, 2, NULL);
    const HIST_ENTRY *last = history_get(history_base + history_length - 1);
    if (last && strcmp(last->line, text) == 0) return 0;
    add_history(text);
    if (path) append_history(1, path);
    return 0;
}

/* unread(keys) */
static int unread(lua_State *L) {
    early.next = 0;
    snprintf(early.keys, sizeof early.keys, "%s", luaL_checkstring(L, 1));
    early.count = strlen(early.keys);
    return 0;
}

static int open_line(lua_State *L) {
    return WS_LIBRARY(L, {"start", start}, {"read", read_line}, {"remember", remember}, {"unread", unread});
}

void ws_line_install(lua_State *L) {
    luaL_requiref(L, "ws.c.line", open_line, false);
    lua_pop(L, 1);
}
