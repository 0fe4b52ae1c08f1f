/* What SIGPROC's reader and writer share. */
#pragma once

enum { WS_SIGPROC_FILTERBANK = 1, WS_SIGPROC_SERIES = 2, WS_SIGPROC_PROFILES = 3 }; /* data_type */
enum { WS_SIGPROC_MAX_TEXT = 80 };            /* the longest string that SIGPROC's own tools accept */
#define WS_SIGPROC_COHERENT_DM "coherent_dm=" /* starts a rawdatafile that records it */
#define WS_SIGPROC_BAND "band_mhz="           /* starts a series' rawdatafile: its edges and channel width */
#define WS_SIGPROC_PRODUCTS "pol_type="
#define WS_SIGPROC_FEED "feed_deg=" /* after that: the three angles of a ws_polarisation */

const char *ws_sigproc_telescope_name(int id); /* "" if unknown */
int ws_sigproc_telescope_id(const char *name); /* -1 if unknown */

/* Angles are stored as the decimal number ddmmss.s, or hhmmss.s. */
double ws_sigproc_unpack_angle(double packed);
double ws_sigproc_pack_angle(double angle);
