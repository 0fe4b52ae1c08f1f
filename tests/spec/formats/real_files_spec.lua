-- Files from telescopes, against values that other software decoded from them.
local formats = require "support.formats"
local support = require "support"

local function assert_close(expected, actual, share)
  assert.near(expected, actual, math.abs(expected) * share)
end

local function check(path, truth)
  local obs = ws.open(path)
  local h, known = obs.header, truth.header
  assert.same({ known.nchans, known.nsamples, known.npol, known.nbits }, { h.nchan, h.nsamp, h.npol, h.nbits })
  assert_close(known.tsamp_s, h.tsamp_s, 1e-10)
  assert_close(known.freq_first_mhz, h.freqs_mhz[1], 1e-12)
  assert_close(known.freq_last_mhz, h.freqs_mhz[h.nchan], 1e-12)
  if known.tstart_mjd then
    assert.near(known.tstart_mjd, h.mjd, 1e-11)
  end
  local array, decoded = obs:read(), truth.decoded.total_intensity or truth.decoded
  for c, value in ipairs(decoded.first) do
    assert_close(value, h.nchan == 1 and array[c][1] or array[1][c], 1e-6)
  end
  assert_close(decoded.mean, array:mean(), 1e-6)
  if decoded.std then
    assert_close(decoded.std, array:std(), 1e-6)
  end
end

describe("real files", function()
  for _, folder in ipairs { "sigproc", "psrfits", "presto" } do
    it("in " .. folder .. " decode to their known values", function()
      local checked = 0
      for _, truth in ipairs(support.truth()) do
        if truth.path:find("^" .. folder .. "/") and truth.decoded then
          local ok, failure = pcall(check, support.data(truth.path), truth)
          assert(ok, ("%s: %s"):format(truth.path, failure))
          checked = checked + 1
        end
      end
      assert.is_true(checked > 0)
    end)
  end

  it("join without a gap", function()
    local part = "sigproc/parkes_uwl_8bit_part%d.fil"
    local second = support.data(part:format(2))
    local joined = formats.open { second, support.data(part:format(1)) }
    formats.equal(ws.open(second), joined:slice { from_s = 4096 * 512e-6 })
  end)

  it("hold the same samples and start as a filterbank and as PSRFITS", function()
    local fil = ws.open(support.data "sigproc/askap_frb180417_beam28.fil")
    local fits = ws.open(support.data "psrfits/askap_frb180417_beam28.fits")
    formats.equal(fil, fits:slice { to_s = fil.header.length_s })
    assert.near(fil.header.mjd_s, fits.header.mjd_s, 1e-6)
  end)
end)
