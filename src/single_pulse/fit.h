/* Measures and judges the pulses in a cut-out, from the Gaussian's time, width, DM and band of highest S/N.
 */
#pragma once
#include "single_pulse/shapes.h"

/* Pulses that are known already. Their tracks are left out, so that their wings are not measured again. */
typedef WS_LIST(const ws_pulse *) ws_neighbours;

/* Whether a pulse could bear on what is found in an event's cut-out. */
bool ws_is_neighbour(const ws_sweep *sweep, const ws_pulse *pulse, const ws_cutout *cutout);

/* Appends every pulse above the floor near the cut-out's event. With `widest`, it instead improves the one
 * that the event is, and keeps it within that FWHM. False if memory runs out. */
bool ws_fit_pulses(const ws_cutout *cutout, const ws_fit_options *options, const ws_neighbours *known,
                   double widest, ws_pulse_list *pulses);
