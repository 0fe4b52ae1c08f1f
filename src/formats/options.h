#pragma once

/* Values that a file does not record, or that settle a wrong header. Zero leaves the header's. */
typedef struct {
    int is_signed;  /* 1 signed, -1 unsigned */
    int big_endian; /* 1 or -1; intensities of 16 or 32 bits */
    int nchan;      /* SIGPROC and Mark 5B */
    double tsamp_s;
    double fch1_mhz;           /* centre of the first stored channel */
    double foff_mhz;           /* signed step to the next */
    const char *pol_type;      /* what the products are: "AABB", "AABBCRCI", "IQUV" or "AA+BB" */
    const char *receptors;     /* A and B: "XY", "YX", "LR" or "RL" */
    const double *coherent_dm; /* a pointer, since 0 overrules a header too */
    double idle_s;             /* if not 0, files are followed as they grow, until none has for so long */
    /* For voltages. A signal is one polarisation of one channel. */
    int npol, nbits;
    int antenna; /* from 1 */
    double mjd;
    const char *sideband;    /* "upper", "lower", or U or L for each recorded signal */
    const char *pol_order;   /* "fastest" or "slowest" among the recorded signals */
    const char *bit_order;   /* "low" or "high": where in a byte packed samples start */
    const double *freqs_mhz; /* of each recorded signal */
    int nfreqs;
} ws_open_options;
