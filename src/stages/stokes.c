/* Each parameter is a weighted sum of recorded products, which a block's scales can express. So the source
 * makes them, wherever :stokes stands: samples stay packed, and I has the same bits as total intensity. */
#include "stages/stokes.h"

#include "stages/slice.h"

ws_stream *ws_stream_stokes(ws_stream *input, bool all, ws_error *err) {
    if (all && input->nproducts != 4) {
        ws_fail(err, "Stokes parameters need four polarisation products, and the stream has %d%s",
                input->nproducts,
                ws_stream_root(input)->header.sampling ? "; give :detect the option stokes = \"IQUV\"" : "");
        return NULL;
    }
    ws_stream *stream = ws_stream_slice(input, 0, input->header.nsamp, 0, input->header.nchan, err);
    if (!stream) return NULL;
    ws_header *header = &stream->header;
    header->npol = stream->nproducts = all ? 4 : 1;
    header->all_stokes = header->pol.stokes = all;
    if (header->pol.swapped) header->pol.diode_phase_deg = 0 - header->pol.diode_phase_deg;
    header->pol.swapped = header->pol.conjugated = false;
    return stream;
}

/* The terms AA + BB, AA - BB, 2 CR and 2 CI are I, Q, U and V for linear receptors, and I, V, Q and U for
 * circular ones. */
ws_mix ws_stokes_mix(const ws_polarisation *pol, int parameter) {
    const int term = pol->circular && parameter ? parameter % 3 + 1 : parameter;
    const float sign = (term == 1 && pol->swapped) || (term == 3 && pol->swapped != pol->conjugated) ? -1 : 1;
    if (pol->stokes) return (ws_mix){parameter, 1, {sign}};
    if (term < 2) return (ws_mix){0, 2, {sign, term ? -sign : 1}};
    return term == 2 ? (ws_mix){2, 2, {2, 0}} : (ws_mix){2, 2, {0, 2 * sign}};
}
