/* The bytes of the font that the Makefile names. */
    .section .rodata
    .globl ws_font_start, ws_font_end
ws_font_start:
    .incbin WS_FONT_FILE
ws_font_end:
    .section .note.GNU-stack, "", %progbits
