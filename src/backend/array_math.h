/* Copies of arrays and element-wise arithmetic. Results are new packed arrays unless a function says
 * otherwise. */
#pragma once
#include "backend/array.h"

/* An array, or a constant that adapts to the precision of the arrays beside it. */
typedef struct {
    const ws_array *array;
    ws_complex constant;
    ws_type constant_type; /* bool, float64 or complex128 */
} ws_operand;

ws_operand ws_constant(double value);

const char *ws_op_name(ws_op op);
int ws_op_operands(ws_op op);

/* op(operands...), broadcast as in NumPy. Host operands join those on a GPU; constants alone go on `host`. */
bool ws_array_map(ws_array *out, ws_op op, const ws_operand *operands, ws_heap *host, ws_error *err);

/* dst = op(operands...), converted to its type. The operands are on its heap, broadcast to its shape, and
 * share no memory with it except element for element. */
void ws_array_compute(const ws_array *dst, ws_op op, const ws_operand *operands);

/* dst = src, wherever that is, broadcast and converted. */
bool ws_array_assign(const ws_array *dst, const ws_operand *src, ws_error *err);

bool ws_array_copy(ws_array *out, const ws_array *array, ws_type type, ws_error *err);

/* Packed, of that type and on that heap: a new reference to `array` if it already is. */
bool ws_array_pack(ws_array *out, const ws_array *array, ws_type type, ws_heap *heap, ws_error *err);
