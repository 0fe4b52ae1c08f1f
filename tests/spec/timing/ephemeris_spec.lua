local support = require "support"

-- An injected pulsar's peaks reach the top channel at 0.25 periods from the start, and every period after.
local PERIOD_S, DM, MJD = 0.0313, 60, 60000
local obs = ws.simulate {
  nchan = 32,
  tsamp_s = 5e-4,
  length_s = 16,
  mjd = MJD,
  telescope = "Parkes",
  source = "J0534+2200",
  ra_deg = 83.625,
  dec_deg = 22,
  pulsars = { { period_s = PERIOD_S, dm = DM, snr = 60, duty_cycle = 0.06, phase = 0.25 } },
}
local TOP_MHZ = obs.header.ref_freq_mhz
local BARY_S = PERIOD_S * require("ws.fold").doppler(obs.header)

local function saved(text)
  return support.write(support.tmpfile "psr.txt", text)
end

local function par(more, spin)
  local text = "PSRJ J0534+2200\nRAJ 05:34:30 1 0.1\nDECJ +22:00:00\nDM 60\nPEPOCH 60000\n%s\n%s\n"
  return text:format(spin or ("F0 %.15f"):format(1 / BARY_S), more or "")
end

local function predicted(kind, text, h)
  return require("ws.fold." .. kind)(saved(text), h or obs.header)
end

local function fails(pattern, options, stream)
  local worked, message = pcall(obs.fold, stream or obs, options)
  assert.is_false(worked)
  assert.matches(pattern, message)
end

describe("a .par file", function()
  it("folds as it predicts, with its reference arrival at phase 0", function()
    local day_part = ("%.17f"):format(0.55 * PERIOD_S / 86400)
    local arrival = ("TZRMJD 6000%s\nTZRFRQ %.6f\nTZRSITE pks"):format(day_part, TOP_MHZ)
    local fold = obs:fold { par = saved(par(arrival)) }
    assert.near(BARY_S, fold.period_bary_s, 1e-11)
    assert.near(0.7, fold.phase, 0.005)
    assert.near(60, fold.snr, 6)
    assert.is_nil(fold.period_error_s)
    assert.near(DM, obs:fold { par = saved(par()), dm = 65, refine = true }.dm, 0.6)
  end)

  it("reads alike however it is written", function()
    local f0, f1 = 1 / BARY_S, -3.7e-10
    local clean = par(nil, ("F0 %.15f\nF1 -3.7e-10"):format(f0)):gsub("PEPOCH 60000", "PEPOCH 59990")
    local expected = predicted("spin", clean).period_s
    assert.near(PERIOD_S * (1 - f1 / f0 * 864000), expected, 1e-9)
    for _, text in ipairs {
      "\239\187\191" .. clean:gsub("\n", "\r\n\r\n"):gsub(" ", "\t"),
      clean:lower(),
      (clean:gsub(" ", "\u{a0}"):gsub("%-", "\u{2212}")),
      clean:gsub("e%-10", "D-10  1  2.0D-15"):gsub("RAJ", "RA"):gsub("PSRJ", "PSR"),
      (clean:gsub("F0.*", ("P0 %.18f\nP1 %.12e"):format(BARY_S, -f1 / f0 ^ 2))),
      (clean:gsub("F0.*", ("P %.18f\nP1 %.12f"):format(BARY_S, -1e15 * f1 / f0 ^ 2))),
      "# fitted today\nC PB 1.5\n" .. clean .. "EPHVER 2\nUNITS TDB\nCLK TT(BIPM2019)\nJUMP -fe L-wide 0.1 1\nW50 3\n"
      .. "T2EFAC -f a 1.1\nECORR -f a 1\nTNRedAmp -13\nRM -42.3\nS1400 14\nFD1 1e-5\nPBDOT 0\nTZRFRQ inf\n@-----------",
      clean .. "PMEPOCH 55000\nASSOCIATION GRS:x\nBINCOMP MS\nDIALATEFREQ Y\nCOORD J2000\nEDOT 4e38\nK96 N\nTZRMJD 0",
      (clean:gsub("PEPOCH 59990", "PEPOCH 2459990.5")),
      (clean:gsub("PEPOCH 59990", "PEPOCH 2.4599905D6"):gsub("DM 60", "DM0 60")),
    } do
      assert.near(expected, predicted("spin", text).period_s, 1e-13, text)
    end
  end)

  local function phase(more, text)
    return predicted("spin", (text or par()) .. more).pieces[1][1]
  end

  it("has one phase under every name of its reference site and date", function()
    local seen = {}
    for _, names in ipairs {
      "jb 8 jbdfb JBOAFB jbroach jodrell_pre_2021",
      "pks PK 7 parkes",
      "gbt GB 1",
      "ao aoutc 3 arecibo_pre_2021",
      "eff EF g effix leap effelsberg_asterix",
      "ncy NC ncyobs nuppi",
      "gb140 GB43m G1 a",
      "de601 DE601HBA EFlfrlba",
      "jb_mkii jbmk2roach jb_mkii_rch h",
      "@ ssb bat -1",
    } do
      local first
      for name in names:gmatch "%S+" do
        local got = phase("TZRMJD 59990.25\nTZRSITE " .. name)
        first = first or got
        assert.equal(first, got, name)
        assert.equal(first, phase("TZRMJD 2459990.75\nTZRSITE " .. name), name)
      end
      assert.is_nil(seen[first], names)
      seen[first] = true
    end
    assert.equal(phase "TZRMJD 59990.75\nTZRSITE @", phase "TZRMJD 2459991.25")
  end)

  it("places its reference arrival by the header's position if it has none", function()
    local arrival = "TZRMJD 59990.25\nTZRSITE gbt"
    assert.near(phase(arrival), phase(arrival, (par():gsub("RAJ.-DM", "DM"))), 1e-6)
  end)

  it("follows its time scale, glitches and changes of DM", function()
    local plain = predicted("spin", par())
    for _, more in ipairs { "UNITS TCB", "EPHVER 5" } do
      assert.near(1 - 1.55052e-8, predicted("spin", par(more)).period_s / plain.period_s, 1e-12)
    end
    local glitches = "GLEP_1 59900\nGLF0_1 1e-5\nGLF0D_1 1e-5\nGLTD_1 100\nGLEP_2 60100\nGLF0_2 1"
    local glitched = predicted("spin", par(glitches))
    assert.near(1e-5 * (1 + math.exp(-1)), 1 / glitched.period_s - 1 / plain.period_s, 2e-9)
    local more = "DMEPOCH 59269.5\nDM1 0.5\nDMX_0001 0.25\nDMXR1_0001 59999\nDMXR2_0001 60001\nDMX_0002 9"
    assert.near(1.25, predicted("spin", par(more)).dm - plain.dm, 1e-3)
  end)

  it("needs no site for barycentred data", function()
    local h = { mjd_day = MJD, mjd_s = 0, mjd = MJD, start_s = 0, length_s = 500, ref_freq_mhz = 1400 }
    h.barycentric = true
    assert.near(BARY_S, predicted("spin", par(), h).period_s, 1e-14)
  end)

  it("is refused if it holds what is not modelled, or makes no sense", function()
    fails("does not model %(BINARY DDGR, A1_2%).*polycos", { par = saved(par "BINARY DDGR\nPB 1.5\nA1_2 2") })
    fails("does not model %(WAVE_OM, WAVE1%)", { par = saved(par "WAVE_OM 0.1\nWAVE1 0 3") })
    fails("psr.txt, line 7: F1 must be a number", { par = saved(par "F1 fast") })
    fails("does not model %(COORD%)", { par = saved(par "COORD B1950") })
    fails("psr.txt: phase 0.*the site.*Atlantis", { par = saved(par "TZRMJD 59990\nTZRSITE Atlantis") })
    fails("phase 0.*the date", { par = saved(par "TZRMJD 5999\nTZRSITE pks") })
    fails("given twice", { par = saved(par "F0 12") })
    fails("TASC is given twice", { par = saved(par "A1 1\nPB 1\nTASC 60000.1\nTASC 60000.2") })
    fails("no F0 or P0", { par = saved "Dear colleague,\n" })
    fails("no PEPOCH", { par = saved "F0 30\nF1 -1e-12" })
    fails("DECJ is not a position", { par = saved((par():gsub("+22:", "+122:"))) })
    fails("cannot fold at", { par = saved(par "F2 1e300") })
    fails("the site.*give site", { par = saved(par()) }, ws.simulate { nchan = 4 })
  end)

  it("is not replaced by a result", function()
    local path = support.write(support.tmpfile "psr.ar", par())
    assert.error_matches(function()
      obs:fold { par = path }:save(path)
    end, "is an input")
  end)
end)

describe("polycos", function()
  -- Phase 0.4 at the peaks, as seen at 700 MHz, with part of the rate in a coefficient.
  local function polyco(middle_s, site, name)
    local lag_s, f0 = DM / 2.41e-4 * (700 ^ -2 - TOP_MHZ ^ -2), 31.9
    local day_part = ("%.11f"):format(middle_s / 86400)
    local phase = 123456789 + (tonumber(day_part) * 86400 - lag_s) / PERIOD_S - 0.25 + 0.4
    local first = ("%-10s25-Feb-23%11.2f   6000%s%21.6f -0.302-10.245\n"):format(name or "0534+2200", 12, day_part, DM)
    local second = ("%20.6f%18.12f%5s%5d%5d%10.3f\n"):format(phase, f0, site or "7", 1, 4, 700)
    local terms = ("%25.17E%25.17E%25.17E\n%25.17E\n"):format(0, 60 * (1 / PERIOD_S - f0), 0, -0.0):gsub("E", "D")
    return first .. second .. terms
  end

  it("fold at their phase, from one to the next", function()
    local text = polyco(150) .. polyco(17.3) .. polyco(9, "7", "1748-2021E") .. polyco(0)
    local fold = obs:slice { from_s = 1 }:fold { polyco = saved(text) }
    assert.near(PERIOD_S, fold.period_s, 1e-12)
    assert.near(0.4, fold.phase, 0.005)
    assert.near(58, fold.snr, 6)
    assert.equal(DM, fold.dm)
  end)

  it("for TEMPO's site -1 suit barycentred data", function()
    local h = { mjd_day = MJD, mjd_s = 0, mjd = MJD, start_s = 0, length_s = 16, ref_freq_mhz = TOP_MHZ, source = "" }
    h.barycentric = true
    assert.near(PERIOD_S, predicted("polyco", polyco(8, "-1"), h).period_s, 1e-12)
  end)

  it("are refused if they are for another time, place or pulsar, or damaged", function()
    fails("does not cover MJD 60000.00000", { polyco = saved(polyco(150)) })
    fails("is for GBT, and the data are from Parkes", { polyco = saved(polyco(8, "1")) })
    fails("is for the barycentre", { polyco = saved(polyco(8, "@")) })
    fails("is for the barycentre", { polyco = saved(polyco(8, "-1")) })
    fails("is for Effelsberg", { polyco = saved(polyco(8, "16")) })
    fails("unknown site.*xyz", { polyco = saved(polyco(8, "xyz")) })
    fails("several pulsars", { polyco = saved(polyco(8, "7", "1") .. polyco(8, "7", "2")) })
    fails("has 3 of its 4 coefficients", { polyco = saved((polyco(8):gsub("[^\n]*\n$", ""))) })
    fails("not in TEMPO's polyco format", { polyco = saved(par()) })
    fails("not in TEMPO's polyco format", { polyco = saved "" })
    assert.is_true(obs:fold { polyco = saved(polyco(8, "1")), site = "GBT" }.snr > 50)
  end)
end)
