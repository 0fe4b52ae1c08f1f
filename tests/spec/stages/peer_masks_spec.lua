local fixtures = require "support.fixtures"
local formats = require "support.formats"
local search = require "support.search"
local support = require "support"

local pattern, rfifind = formats.pattern(100), formats.rfifind

describe("an rfifind mask", function()
  local SMALL = { nchan = 24, interval_s = 0.02, channels = { 1 }, intervals = { 4 } }
  SMALL.per = { {}, { 0, 20 }, true, {}, {} }

  -- c counts from 1 at the highest frequency.
  local function expected(t, c)
    local interval, channel = t // 20, 24 - c
    local masked = channel == 1 or interval == 4 or interval == 2 or interval == 1 and (channel == 0 or channel == 20)
    return masked and 0 or pattern(t, c)
  end

  it("masks its channels and intervals in either band order", function()
    local mask = rfifind(SMALL)
    formats.holds(formats.warns({}, function()
      return ws.open(formats.small()):mask(mask)
    end), 100, 24, expected)
    formats.holds(ws.open(formats.small { ascending = true }):mask(mask), 100, 24, function(t, c)
      return expected(t, 25 - c)
    end)
  end)

  it("goes by frequency and time, after a slice or in a later part", function()
    local mask, part = rfifind(SMALL), { from_s = 0.03, from_mhz = 1478, to_mhz = 1498 }
    local obs = ws.open(formats.small())
    formats.equal(obs:mask(mask):slice(part), obs:slice(part):mask(mask))
    formats.equal(obs:mask(mask):slice { from_s = 0.03 }, ws.open(formats.small({ parts = { 30, 70 } })[2]):mask(mask))
    formats.equal(obs:mask(mask), require("ws.stream").rebuild(obs:mask(mask).description))
  end)

  it("keeps its channel numbers when its channel width was rounded", function()
    local mask = rfifind(fixtures.with(SMALL, { width_mhz = 1.04 }))
    formats.holds(ws.open(formats.small()):mask(mask), 100, 24, expected)
  end)

  it("says when it is for another time or band, or is damaged", function()
    local obs = ws.open(formats.small())
    local other_day = formats.warns({ "cover 0 of" }, obs.mask, obs, rfifind(fixtures.with(SMALL, { mjd = 60001 })))
    formats.equal(obs:mask "1478 MHz", other_day)
    formats.fails({ "another band" }, obs.mask, obs, rfifind(fixtures.with(SMALL, { lowest_mhz = 400 })))
    formats.fails({ "corrupt" }, obs.mask, obs, rfifind(fixtures.with(SMALL, { channels = { 24 } })))
    local bytes = support.read(rfifind(SMALL))
    for length = 60, #bytes - 1, 7 do
      formats.fails({ "cut short" }, obs.mask, obs, support.write(support.tmpfile "cut.mask", bytes:sub(1, length)))
    end
  end)

  support.each_device(function(_, it)
    it("hides a burst that is injected before or after it", function()
      local obs = ws.open(fixtures.observation { nchan = 64, nsamp = 4000, bursts = {} })
      local mask = rfifind { nchan = 64, interval_s = 1, per = { { 5 }, true, {}, {} } }
      local signals = { pulses = {} }
      for i, time_s in ipairs { 1.5, 3 } do
        signals.pulses[i] = { time_s = time_s, dm = 100, width_s = 0.004, snr = 20 }
      end
      for _, stream in ipairs { obs:mask(mask):inject(signals), obs:inject(signals):mask(mask) } do
        local found = search.as_is(stream, { max_dm = 200 })
        search.count(1, found)
        assert.near(20, found[1].snr, 3)
        search.identical(search.as_is(stream:downsample(), { max_dm = 200 }), found)
      end
    end)

    for _, format in ipairs { "fil", "fits" } do
      it("gives the same candidates from packed " .. format .. " bytes as from computed samples", function()
        local function interference(t, spectrum)
          for c = 1, t >= 1400 and t < 2100 and 30 or 0 do
            spectrum[c] = spectrum[c] + (t % 97 < 3 and 150 or 50)
          end
        end
        local bursts = { { time_s = 1.7, dm = 100 }, { time_s = 3.1, dm = 50 }, { time_s = 4.5, dm = 100 } }
        local sky = { format = format, nchan = 64, nsamp = 5500, bursts = bursts, edit = interference }
        local obs = ws.open(fixtures.observation(sky))
        local high = ws.range(34, 63, { dtype = "int64" }):totable()
        local per = { {}, {}, high, {}, true, {}, { 9 }, {} }
        local mask = rfifind { nchan = 64, interval_s = 0.7, channels = { 3 }, per = per }
        local function run(stream)
          return search.as_is(stream:slice({ from_s = 0.1 }):mask(mask):slice { from_s = 0.25 }, { max_dm = 200 })
        end
        local found, computed = run(obs):sort "time_s", run(obs:downsample()):sort "time_s"
        search.count(2, found)
        assert.near(1.7, found[1].time_s, 0.01)
        assert.near(4.5, found[2].time_s, 0.01)
        search.identical(computed, found)
        assert.near((0.7 + 0.7 * 30 / 64 + 5.15 / 64) / 5.25, found.coverage.masked_share, 0.02)
        assert(found.memory_bytes < computed.memory_bytes, "the search took floats")
      end)
    end
  end)
end)

describe("a channel list", function()
  local falling, rising = ws.open(formats.small()), ws.open(formats.small { ascending = true })

  local function channels(stream, spec)
    local steps = formats.warns({}, stream.mask, stream, spec).description
    return steps[#steps].channels
  end

  local function file(name, text)
    return support.write(support.tmpfile(name), text)
  end

  it("counts as its program does", function()
    assert.same({ 16, 18, 20, 23, 24 }, channels(falling, "presto:0:1,4:8:2"))
    assert.same({ 1, 2, 5, 7, 9 }, channels(rising, "PRESTO:0:1,4:8:2"))
    assert.same({ 1, 2, 6 }, channels(falling, "heimdall:0-1,5"))
    assert.same({ 1, 2, 6, 7 }, channels(falling, "-zap_chans 0 1 -zap_chans 5 6"))
    assert.same({ 1, 24 }, channels(falling, "channels1:1,24"))
    assert.same({ 2 }, channels(falling:slice { to_mhz = 1498 }, "channels0:0,3"))
  end)

  it("reads files as they are saved", function()
    assert.same({ 22, 24 }, channels(falling, file("x_rfifind.zapchans", "0\n2\n")))
    assert.same({ 22, 23, 24 }, channels(falling, file("x.txt", "# bad\n-ignorechan 0:2\n")))
    local saved = file("坏 [1].csv", "\u{feff}Channel\r\n0\r\n\r\n2.0e+00\r\n")
    assert.same({ 1, 3 }, channels(falling, "channels0:" .. saved))
    assert.same({ 2, 3 }, channels(falling, "killfile:" .. file("x.kill", "1\n0\n0\n" .. ("1\n"):rep(21))))
  end)

  it("is refused if it does not fit", function()
    formats.fails({ "no channel 24", "0 to 23" }, falling.mask, falling, "presto:20:24")
    formats.fails({ "no channel 0" }, falling.mask, falling, "channels1:0")
    formats.fails({ "1480.5" }, falling.mask, falling, "heimdall:1480.5")
    formats.fails({ "neither a file" }, falling.mask, falling, "presto:missing.txt")
    formats.fails({ "killfile:" }, falling.mask, falling, "channels0:" .. file("x.txt", ("1\n0\n"):rep(12)))
  end)

  it("is never taken for MHz in silence", function()
    local obs = ws.open(formats.small { nchan = 2048, width_mhz = 0.25, nsamp = 4 })
    for _, spec in ipairs { "1200:1210", "0-10,1200-1210", file("x.txt", "1200\n1201\n") } do
      formats.warns({ "taken as MHz", "presto:" }, obs.mask, obs, spec)
    end
    for _, spec in ipairs { "1200-1210,1525-1560", "1200:1210 MHz", file("x.txt", "1200.5\n1201\n") } do
      formats.warns({}, obs.mask, obs, spec)
    end
    formats.fails({ "presto:" }, obs.mask, obs, file("x.txt", "5\n1200\n"))
  end)
end)
