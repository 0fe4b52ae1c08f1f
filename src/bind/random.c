/* math.random from the counter-based generator. Its state is a key and a count of draws. */
#include "common/random.h"

#include "bind/bind.h"

enum { FOR_DRAWS, FOR_KEYS };

static struct { uint64_t key, drawn; } state;

static uint64_t draw(uint64_t key, uint64_t row, uint32_t column) {
    const ws_random drawn = ws_draw(key, WS_DRAW_USER, row, column);
    return (uint64_t)drawn.word[0] << 32 | drawn.word[1];
}

static uint64_t next_word(void) {
    return draw(state.key, state.drawn++, FOR_DRAWS);
}

/* The arguments and results of Lua's own. */
static int math_random(lua_State *L) {
    const int count = lua_gettop(L);
    if (count > 2) return luaL_error(L, "wrong number of arguments");
    if (count == 0) {
        lua_pushnumber(L, (double)(next_word() >> 11) * 0x1p-53);
        return 1;
    }
    const lua_Integer low = count == 2 ? luaL_checkinteger(L, 1) : 1, high = luaL_checkinteger(L, count);
    const bool any = count == 1 && high == 0;
    luaL_argcheck(L, any || low <= high, count, "interval is empty");
    const uint64_t most = (uint64_t)high - (uint64_t)low, mask = ~0ULL >> __builtin_clzll(most | 1);
    uint64_t value;
    do
        value = next_word() & mask;
    while (value > most);
    value += (uint64_t)low;
    lua_pushinteger(L, (lua_Integer)value);
    return 1;
}

/* swap(key, drawn) returns what they were. */
static int swap(lua_State *L) {
    const uint64_t key = luaL_checkinteger(L, 1), drawn = luaL_checkinteger(L, 2);
    lua_pushinteger(L, (lua_Integer)state.key);
    lua_pushinteger(L, (lua_Integer)state.drawn);
    state.key = key;
    state.drawn = drawn;
    return 2;
}

/* derive(key, n): the nth of a key's independent keys. */
static int derive(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)draw(luaL_checkinteger(L, 1), luaL_checkinteger(L, 2), FOR_KEYS));
    return 1;
}

int ws_bind_random(lua_State *L) {
    return WS_LIBRARY(L, {"random", math_random}, {"swap", swap}, {"derive", derive});
}
