#include "formats/sigproc.h"

#include <math.h>
#include <stddef.h>
#include <strings.h>

/* SIGPROC's numbers and PRESTO's additions. Other spellings follow the name that we show. */
static const struct {
    int id;
    const char *name;
} telescopes[] = {
    {1, "Arecibo"},  {2, "Ooty"},   {3, "Nancay"},     {4, "Parkes"}, {5, "Jodrell"},
    {6, "GBT"},      {7, "GMRT"},   {8, "Effelsberg"}, {10, "SRT"},   {11, "LOFAR"},
    {12, "VLA"},     {20, "CHIME"}, {21, "FAST"},      {30, "MWA"},   {65, "KAT-7"},
    {64, "MeerKAT"}, {4, "PKS"},    {4, "Murriyang"},  {5, "Lovell"}, {7, "uGMRT"},
};
enum { NTELESCOPES = sizeof telescopes / sizeof telescopes[0] };

const char *ws_sigproc_telescope_name(int id) {
    for (int i = 0; i < NTELESCOPES; i++)
        if (telescopes[i].id == id) return telescopes[i].name;
    return "";
}

int ws_sigproc_telescope_id(const char *name) {
    for (int i = 0; i < NTELESCOPES; i++)
        if (strcasecmp(telescopes[i].name, name) == 0) return telescopes[i].id;
    return -1;
}

double ws_sigproc_unpack_angle(double packed) {
    double size = fabs(packed);
    return copysign(floor(size / 1e4) + floor(fmod(size, 1e4) / 100) / 60 + fmod(size, 100) / 3600, packed);
}

double ws_sigproc_pack_angle(double angle) {
    double seconds = round(fabs(angle) * 3600e6) / 1e6; /* or 30 minutes could be 29 and 59.999... seconds */
    return copysign(floor(seconds / 3600) * 1e4 + floor(fmod(seconds, 3600) / 60) * 100 + fmod(seconds, 60),
                    angle);
}
