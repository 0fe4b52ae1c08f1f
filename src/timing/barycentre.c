#include "timing/barycentre.h"

#include <erfa.h>
#include <erfam.h>
#include <math.h>

#define SUN_S (ERFA_SRS * ERFA_AULT) /* 2 G M / c^3 of the Sun */

/* The site from the Earth's centre in the celestial frame, in au. UT1 is taken for UTC. */
static void site_in_space(const ws_sighting *sighting, double day, double tt, double ut, double site[3]) {
    double to_earth[3][3], on_earth[3];
    eraC2t00b(day, tt, day, ut, 0, 0, to_earth);
    eraSxp(1 / ERFA_DAU, (double *)sighting->site_m, on_earth);
    eraTrxp(to_earth, on_earth, site);
}

double ws_barycentric_delay_s(const ws_sighting *sighting, double time_s) {
    const double day = ERFA_DJM0 + (double)sighting->mjd_day, *at = sighting->site_m;
    int year, month, date;
    double fraction, leap_s;
    if (eraJd2cal(day, 0, &year, &month, &date, &fraction) || eraDat(year, month, date, 0, &leap_s) < 0)
        return NAN;
    const double ut = (sighting->mjd_s + time_s) / ERFA_DAYSEC,
                 tt = ut + (leap_s + ERFA_TTMTAI) / ERFA_DAYSEC;
    const double einstein_s =
        eraDtdb(day, tt, ut - floor(ut), atan2(at[1], at[0]), hypot(at[0], at[1]) / 1e3, at[2] / 1e3);
    double from_sun[2][3], from_centre[2][3], site[3], toward[3];
    eraEpv00(day, tt + einstein_s / ERFA_DAYSEC, from_sun, from_centre);
    site_in_space(sighting, day, tt, ut, site);
    eraPpp(from_sun[0], site, from_sun[0]);
    eraPpp(from_centre[0], site, from_centre[0]);
    eraS2c(sighting->ra_deg * ERFA_DD2R, sighting->dec_deg * ERFA_DD2R, toward);
    const double along = eraPdp(from_centre[0], toward);
    const double curvature =
        (eraPdp(from_centre[0], from_centre[0]) - along * along) / 2 * sighting->parallax_mas * ERFA_DMAS2R;
    const double shapiro_s = -SUN_S * log(fmax(eraPm(from_sun[0]) + eraPdp(from_sun[0], toward), 1e-6));
    return leap_s + ERFA_TTMTAI + einstein_s + (along - curvature) * ERFA_AULT - shapiro_s;
}

void ws_site_from_geodetic(double lon_deg, double lat_deg, double height_m, double site_m[3]) {
    eraGd2gc(ERFA_WGS84, lon_deg * ERFA_DD2R, lat_deg * ERFA_DD2R, height_m, site_m);
}

void ws_from_ecliptic(double obliquity_arcsec, double *lon_deg, double *lat_deg) {
    double tilt[3][3], ecliptic[3], equatorial[3], ra, dec;
    eraIr(tilt);
    eraRx(obliquity_arcsec * ERFA_DAS2R, tilt);
    eraS2c(*lon_deg * ERFA_DD2R, *lat_deg * ERFA_DD2R, ecliptic);
    eraTrxp(tilt, ecliptic, equatorial);
    eraC2s(equatorial, &ra, &dec);
    *lon_deg = eraAnp(ra) * ERFA_DR2D, *lat_deg = dec * ERFA_DR2D;
}
