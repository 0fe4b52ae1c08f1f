/* From a telescope's clock to the solar system's barycentre, through ERFA: the Roemer, parallax, Einstein and
 * solar Shapiro delays of Edwards, Hobbs & Manchester (2006, MNRAS 372, 1549). docs/methods-pulsars.md has
 * the accuracy. */
#pragma once
#include <stdint.h>

typedef struct {
    double site_m[3];       /* ITRF */
    double ra_deg, dec_deg; /* ICRS */
    double parallax_mas;    /* 0 if unknown */
    int64_t mjd_day;        /* this and mjd_s: a moment in UTC */
    double mjd_s;
} ws_sighting;

/* For a signal of infinite frequency that reaches the site `time_s` SI seconds after the sighting's moment:
 * when it passes the barycentre, as TDB seconds from the start of `mjd_day`, less mjd_s + time_s. NAN for a
 * date that ERFA refuses. */
double ws_barycentric_delay_s(const ws_sighting *sighting, double time_s);

/* ITRF coordinates from WGS84's, with longitude to the east. */
void ws_site_from_geodetic(double lon_deg, double lat_deg, double height_m, double site_m[3]);

/* ICRS from ecliptic coordinates of J2000, in place. */
void ws_from_ecliptic(double obliquity_arcsec, double *lon_deg, double *lat_deg);
