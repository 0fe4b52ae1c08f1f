/* Writes PSRDADA headers. Samples follow as [time][channel][polarisation][re, im], signed or float. */
#pragma once
#include "core/error.h"
#include "core/header.h"

#define WS_DADA_HEADER_BYTES 4096

/* The format has one sign for both the order of channels and their sideband: this is the one written. */
int ws_dada_sideband(const ws_header *header);

/* Fails if the channels are unevenly spaced. */
bool ws_dada_header(const ws_header *header, int nbits, const char *path,
                    char text[static WS_DADA_HEADER_BYTES], ws_error *err);
