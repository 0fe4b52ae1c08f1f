local fixtures = require "support.fixtures"
local support = require "support"

ws.settings { quiet = true }

local function open(nchan, nsamp, value)
  return ws.open(fixtures.observation { nchan = nchan, nsamp = nsamp, nbits = 32, value = value })
end

-- Channel c is 100 c, plus and minus c in turn.
local function square_waves(t, c)
  return 100 * c + (t % 2 == 0 and c or -c)
end

local function with_settings(settings, action)
  local before = ws.settings()
  ws.settings(settings)
  local ok, result = pcall(action)
  ws.settings(before)
  return assert(ok and result, result)
end

describe("a bandpass", function()
  it("has each channel's frequency, mean and deviation", function()
    local band = open(19, 1000, square_waves):bandpass()
    assert.equal(19, #band)
    for c, row in ipairs(band) do
      assert.same({ freq_mhz = 1501 - c, mean = 100 * c, std = c, masked_share = 0 }, row)
    end
  end)

  it("leaves out what is masked or not finite", function()
    local obs = open(3, 100, function(t, c)
      return c == 3 and t < 10 and (t < 4 and 0 / 0 or math.huge) or square_waves(t, c)
    end)
    local band = obs:mask { channels = { 2 } }:bandpass()
    assert.same({ 300, 3 }, { band.mean[3], band.std[3] })
    assert.near(0.1, band.masked_share[3], 1e-15)
    assert.equal(1, band.masked_share[2])
    assert.is_true(band.mean[2] ~= band.mean[2])
  end)

  it("sees small changes on a large offset, and none in a dead channel", function()
    local band = open(2, 1000, function(t, c)
      return c == 1 and 2 ^ 23 + t % 2 or 0.1
    end):bandpass()
    assert.same({ 0.5, 0 }, band.std)
  end)
end)

describe("a time series", function()
  local function ramp()
    return open(35, 10, function(t, c)
      return t + c
    end)
  end

  it("is the mean of the unmasked channels, at each sample's middle", function()
    local series = ramp():mask { channels = { 35 } }:slice { from_s = 0.004 }:timeseries()
    assert.same({ 21.5, 22.5, 23.5, 24.5, 25.5, 26.5 }, series.power)
    assert.near(0.0045, series.time_s[1], 1e-15)
  end)

  it("is averaged to fit max_rows, and keeps the last samples", function()
    local series = ramp():timeseries { max_rows = 3 }
    assert.same({ 19.5, 23.5, 26.5 }, series.power)
    assert.near(0, (ws.array(series.time_s) - { 0.002, 0.006, 0.009 }):abs():max(), 1e-15)
  end)
end)

describe("a dedispersed stream", function()
  support.each_device(function(_, it)
    it("has a time series at one DM, which peaks at the burst", function()
      local obs = ws.open(fixtures.observation())
      local series = obs:dedisperse(fixtures.BURST.dm):timeseries()
      assert.near(fixtures.BURST.time_s, series.time_s[ws.array(series.power):argmax { skip_nan = true }], 0.002)
      assert.error_matches(function()
        obs:dedisperse(ws.dm_plan(obs, { max_dm = 100 })):spectrum()
      end, "one DM")
    end)
  end)
end)

describe("a spectrum", function()
  it("puts all of a sinusoid's power at its frequency", function()
    local obs = open(4, 4000, function(t, c)
      return 50 * c + math.sin(2 * math.pi * 60 * t * 0.001)
    end)
    for max_rows, length in pairs { [5000] = 4000, [250] = 500 } do
      local spectrum = obs:spectrum { max_rows = max_rows }
      local power = ws.array(spectrum.power)
      assert.equal(length // 2, #spectrum)
      assert.near(60, spectrum.freq_hz[power:argmax()], 1e-9)
      assert.near(length / 2, power:max(), 1e-3)
    end
  end)

  it("averages 1 on white noise, and is smoother for more segments", function()
    local obs = ws.open(fixtures.observation { nchan = 4, bursts = {} })
    local whole, averaged = ws.array(obs:spectrum().power), ws.array(obs:spectrum { max_rows = 400 }.power)
    assert.near(1, whole:mean(), 0.01)
    assert.near(1, whole:std(), 0.06)
    assert.near(1 / 5, averaged:std(), 0.03)
  end)

  it("is zero for a constant, and needs two samples", function()
    local obs = open(2, 8, function()
      return 3
    end)
    assert.same({ 0, 0, 0, 0 }, obs:spectrum().power)
    assert.error_matches(function()
      obs:slice { to_s = 0.001 }:spectrum()
    end, "at least 2 samples")
  end)
end)

describe("the summaries of a long stream", function()
  local obs
  setup(function()
    obs = ws.open((support.simulate("long.fil", { "--preset", "small", "--nsamples", 50001, "--nbits", 32 })))
  end)

  it("agree with reductions of the whole array", function()
    local all, band = obs:read():copy { dtype = "float64" }, obs:bandpass()
    assert.near(0, (all:mean { axis = 1 } - band.mean):abs():max(), 1e-10)
    assert.near(0, (all:std { axis = 1 } - band.std):abs():max(), 1e-10)
    assert.near(0, (all:mean { axis = 2 } - obs:timeseries().power):abs():max(), 1e-10)
  end)

  it("do not depend on threads or memory", function()
    local function summaries()
      return { obs:bandpass().std, obs:timeseries { max_rows = 777 }.power, obs:spectrum { max_rows = 1000 }.power }
    end
    assert.same(with_settings({ threads = 1 }, summaries), with_settings({ threads = 3, memory = "4M" }, summaries))
  end)

  it("report a file that shrinks", function()
    local path = support.simulate("cut.fil", { "--preset", "small", "--nsamples", 50001 })
    local cut = ws.open(path)
    support.write(path, support.read(path):sub(1, 5000000))
    for _, name in ipairs { "bandpass", "timeseries", "spectrum" } do
      assert.error_matches(function()
        cut[name](cut)
      end, "cut.fil")
    end
  end)
end)
