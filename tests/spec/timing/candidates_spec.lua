local folds = require "ws.fold"
local support = require "support"

local LIGHT, LENGTH_S, TSAMP_S = 299792458, 16.384, 5e-4
local BINARY = { period_s = 0.0052, dm = 30, snr = 30, duty_cycle = 0.15, accel_m_s2 = 9e4 } -- drifts by 15 bins
local SLOW = { period_s = 0.61, dm = 120, snr = 20, duty_cycle = 0.03 }

local file, obs

local function write(name, text)
  local path = support.tmpfile(name)
  assert(assert(io.open(path, "wb")):write(text)):close()
  return path
end

-- Unrefined, so that a wrong sign, epoch or frame loses the pulsar.
local function assert_folds_the_binary(path, options)
  options = options or {}
  options.refine = false
  local found = obs:fold_all(path, options)
  assert.near(BINARY.period_s, found[1].period_s, 5e-9)
  assert.near(BINARY.accel_m_s2, found[1].accel_m_s2, 300)
  assert.is_true(found[1].snr > 24)
  return found
end

---The binary's period in a series that is padded to 20 s, with PRESTO's r and z.
local function padded(doppler)
  local period_s = doppler * BINARY.period_s * (1 + BINARY.accel_m_s2 * (20 - LENGTH_S) / 2 / LIGHT)
  return period_s, 20 / period_s, -BINARY.accel_m_s2 / LIGHT / period_s * 20 ^ 2
end

local INF = [[
 Data file name without suffix          =  s_DM30.00
 Barycentered?           (1 yes, 0 no)  =  %d
 Number of bins in the time series      =  40000
 Width of each time series bin (sec)    =  0.0005
 Dispersion measure (cm-3 pc)           =  30
]]

describe("folding a list of candidates", function()
  setup(function()
    support.use "cpu"
    file = support.tmpfile "beam.fil"
    local sky = { nchan = 32, tsamp_s = TSAMP_S, length_s = LENGTH_S, seed = 2, pulsars = { BINARY, SLOW } }
    sky.telescope, sky.ra_deg, sky.dec_deg = "Parkes", 83, 22
    ws.simulate(sky):save(file)
    obs = ws.open(file)
  end)

  it("gives a row and a fold for each, whatever the memory", function()
    local list, before = { { period_s = 0.6101, dm = 115 }, { period_s = 0.077, dm = 9 }, BINARY }, ws.settings()
    finally(function()
      ws.settings(before)
    end)
    local found, seen = obs:fold_all(list), {}
    assert.same({ 3, 1, 2 }, found.candidate)
    assert.near(SLOW.period_s, found[2].period_s, 4 * found[2].period_error_s)
    assert.equal(found[2].snr, found:filter { candidate = 1 }.folds[1].snr)
    ws.settings { memory = "4M" }
    obs:fold_all(list, { each = function(fold, number) seen[number] = fold.snr end })
    assert.same(found:sort "candidate".snr, seen)
    assert.equal(0, #obs:fold_all {})
  end)

  it("reads tables as people save them", function()
    local f1 = -BINARY.accel_m_s2 / LIGHT / BINARY.period_s
    assert_folds_the_binary(write("a.csv", "My list\r\n\r\nDM;Period (ms);Accel (m/s2)\r\n30;5,2;90000\r\n;;\r\n"))
    assert_folds_the_binary(write("a.txt", ("#id dm acc F0 F1 S/N\n0 30 0 %.12g %.9g 12\n"):format(1 / 0.0052, f1)))
    local rows = "0.1,5,0,x/other.fil\n0.0052,30,9e4,x/" .. file:match "[^/]*$"
    local batch = write("b.csv", "period_s,dm,accel_m_s2,file\n" .. rows)
    assert.same({ 2 }, assert_folds_the_binary(batch).candidate)
  end)

  it("reads accelsearch's candidates", function()
    local _, r, z = padded(folds.doppler(obs.header))
    local text = [[
             Summed  Coherent  Num        Period          Frequency         FFT 'r'        Freq Deriv       FFT 'z'
Cand  Sigma  Power    Power    Harm        (ms)             (Hz)             (bin)           (Hz/s)         (bins)
---------------------------------------------------------------------------------------------------------------
1     20.77  245.12   93.63     4         5.202(2)        192.21(4)   %.7f(13)x10^3   -0.0577(5)    %.2f(1.0)


                        Power /          Raw           FFT 'r'
Cand   Harm  Sigma      Loc Pow         Power           (bin)
 1     1     9.1        45(9)           1.2e+03         3844.1(1)
]]
    assert_folds_the_binary(write("s_DM30.00_ACCEL_50", text:format(r / 1e3, z) .. INF:format(1)))
    assert.error_matches(function() obs:fold_all(write("s_ACCEL_0", text:format(1, 1))) end, "s_ACCEL_0: .*cut short")
  end)

  it("reads PRESTO's sifted list, in the frame of the .inf beside it", function()
    local function list(doppler)
      local period_s, r, z = padded(doppler)
      local row = "s_DM30.00_ACCEL_50:1   30.00  19.51  20.77   4   245.1  93.6  %.6f  %.2f  %.2f  (2)\n"
      return write("cands.txt", "#  file:candnum  DM  SNR  sigma  numharm  ipow  cpow  P(ms)  r  z  numhits\n"
        .. row:format(1e3 * period_s, r, z) .. "  DM= 29.00 SNR=11.20 Sigma=12.00   ****\n")
    end
    assert_folds_the_binary(list(folds.doppler(obs.header)), { barycentric = true })
    local path = list(1)
    assert(assert(io.open(path:match "^.*/" .. "s_DM30.00.inf", "w")):write(INF:format(0))):close()
    assert.same({ "s_DM30.00_ACCEL_50:1" }, assert_folds_the_binary(path).id)
  end)

  it("folds PRESTO's jerks, and finds those that its sifted list leaves out", function()
    -- As accelsearch lists a signal of z = -10 and w = -60: r is the mean frequency, and w is rough.
    local period_s, unit = 0.0237, LIGHT * 0.0237 / 20 ^ 2
    local pulsar = { period_s = period_s, dm = 30, snr = 40, duty_cycle = 0.2 }
    pulsar.accel_m_s2, pulsar.jerk_m_s3 = 10 * unit, 60 * unit / 20
    local series = ws.simulate { length_s = 20, tsamp_s = TSAMP_S, dm = 30, pulsars = { pulsar } }
    local r = 20 / period_s - 60 / 24
    local text = "Summed Coherent Num Period Frequency FFT 'r' Freq Deriv FFT 'z' FFT 'w' Accel\n"
      .. "1 29.27 450.97 1122.40 2 23.77(3) 42.06(5) %.2f(25) -2.5(4)x10^-2 -10.0(1.0) -50(10) -1.8(2)x10^5\n"
    local sifted = "# file:candnum\nj_ACCEL_30_JERK_140:1 30.00 29 29 2 450 1122 %.6f %.2f -10.00 (1)\n"
    for _, list in ipairs { text:format(r) .. INF:format(0), sifted:format(2e4 / r, r) } do
      local row = series:fold_all(write("j.txt", list), { barycentric = false })[1]
      assert.near(40, row.snr, 4)
      assert.near(pulsar.jerk_m_s3, row.jerk_m_s3, 4 * row.jerk_error_m_s3)
      assert.near(period_s, row.period_s, 4 * row.period_error_s)
    end
  end)

  it("reads peasoup's candidates, with or without an epoch", function()
    local text = [[<?xml version='1.0' encoding='ISO-8859-1'?>
<peasoup_search><header_parameters><tsamp>0.0005</tsamp><period>0</period></header_parameters>%s
<candidates>
  <candidate id='0'><period>%.15g</period><opt_period>0</opt_period><dm>30</dm><acc>90000</acc><snr>20</snr></candidate>
</candidates></peasoup_search>]]
    assert_folds_the_binary(write("overview.xml", text:format("<size>40000</size>", (padded(1)))))
    local epoch = ("<segment_pepoch>%.12f</segment_pepoch>"):format(obs.header.mjd + 10 / 86400)
    assert_folds_the_binary(write("overview.xml", text:format(epoch, (padded(1)))))
  end)

  it("names the file and the cause of a fault", function()
    for pattern, text in pairs {
      ["bad.csv: no row has a period"] = "time_s,dm\n1,2\n",
      ["bad.csv, row 1: .*needs dm"] = "period_s,snr\n0.1,2\n",
      ["bad.csv.*soon"] = "period_s,dm\n0.1,2\nsoon,3\n",
    } do
      assert.error_matches(function() obs:fold_all(write("bad.csv", text)) end, pattern)
    end
  end)

  it("writes a figure and an archive for each, and skips what it cannot fold", function()
    local name, list = support.tmpdir() .. "/f", write("c.csv", "period_s,dm\n99,5\n0.61,120\n")
    local result = support.run { "fold", file, "--candidates", list, "--out", name }
    assert.equal(0, result.status, result.stderr)
    assert.matches("1 candidate not folded.*c.csv, row 1: cannot fold at 99 s", result.stderr)
    assert.same({ 2 }, ws.load(name .. ".csv").candidate)
    assert.matches("^\137PNG", support.read(name .. "_0002.png"))
    assert.matches("^\137PNG", support.read(name .. ".png"))
    assert.matches("OBS_MODE= 'PSR ", support.read(name .. "_0002.ar"))
  end)
end)
