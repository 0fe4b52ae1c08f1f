local fixtures = require "support.fixtures"
local session = require "ws.c.session"
local support = require "support"

-- 64 channels from 1500 MHz down to 1437, and 100 samples of 1 ms, each holding a value that is never 0.
local function small(changes)
  return fixtures.observation(fixtures.with({
    nchan = 64,
    nsamp = 100,
    value = function(t, c)
      return t + c
    end,
  }, changes or {}))
end

local function masked_mhz(stream)
  local first, freqs = stream:read():totable()[1], {}
  for c, value in ipairs(first) do
    freqs[#freqs + 1] = value == 0 and stream.header.freqs_mhz[c] or nil
  end
  table.sort(freqs)
  return freqs
end

describe("a stream", function()
  local path, obs
  setup(function()
    path = small()
    obs = ws.open(path)
  end)

  it("has a header with band edges and a length", function()
    local h = obs.header
    assert.same({ 64, 100, 1, 8, 0.001 }, { h.nchan, h.nsamp, h.npol, h.nbits, h.tsamp_s })
    assert.same({ 1500, 1437, 1436.5, 1500.5 }, { h.freqs_mhz[1], h.freqs_mhz[64], h.freq_lo_mhz, h.freq_hi_mhz })
    assert.same({ 60000.25, 0.1 }, { h.mjd, h.length_s })
    assert.is_nil(h.dm)
    assert.error_matches(function()
      return h.nchans
    end, "did you mean 'nchan'")
    assert.error_matches(function()
      return obs.nchan
    end, "did you mean 'header.nchan'")
  end)

  it("prints its source, band, length and stages", function()
    local text = tostring(obs:slice { from_s = 0.02 }:downsample { time = 2 })
    for _, part in ipairs { "2023-02-25 06:00", "64 channels", "80 ms from 0.02 s, 40 samples of 2 ms", "slice, d" } do
      assert.matches(part, text, 1, true)
    end
  end)

  it("counts seconds from the observation's start, even in a slice", function()
    local twice = obs:slice { from_s = 0.02 }:slice { from_s = 0.03, to_s = 0.032, to_mhz = 1438 }
    assert.same({ { 93, 94 }, { 94, 95 } }, twice:read():totable())
    assert.near(0.03, twice.header.start_s, 1e-12)
  end)

  it("is cut into pieces that add up, wherever the cut", function()
    math.randomseed(2)
    for _ = 1, 200 do
      local cut = 0.001 + 0.098 * math.random()
      local before = obs:slice { from_s = -5, to_s = cut }.header
      local after = obs:slice { from_s = cut, to_s = 1e300 }.header
      assert.equal(100, before.nsamp + after.nsamp)
      assert.near(cut, after.start_s, 0.00051)
    end
  end)

  it("takes the same channels in either band order", function()
    assert.same({ 1442, 1441, 1440 }, obs:slice { from_mhz = 1440, to_mhz = 1442.4 }.header.freqs_mhz)
    local rising = ws.open(small { ascending = true })
    assert.same({ 1440, 1441, 1442 }, rising:slice { from_mhz = 1442.4, to_mhz = 1440 }.header.freqs_mhz)
    assert.same({ 1440, 1441, 1442 }, masked_mhz(rising:mask "1440-1442"))
  end)

  it("says what it covers when a slice would be empty", function()
    assert.error_matches(function()
      obs:slice { from_s = 5 }
    end, "runs from 0 to 0.1 s")
    assert.error_matches(function()
      obs:slice { from_mhz = 1.4, to_mhz = 1.5 }
    end, "the band is 1436.5 to 1500.5 MHz")
  end)

  it("has a key that follows its samples, not how they were asked for", function()
    local key = obs:mask("1440-1441"):slice({ to_s = 0.05 }).key
    assert.equal(key, ws.open({ path }):mask({ 1441, 1440, 1440 }):slice({ from_s = 0, to_s = 0.0501 }).key)
    assert.are_not.equal(key, obs:mask("1440-1442"):slice({ to_s = 0.05 }).key)
    assert.are_not.equal(obs.key, ws.open(path, { signed = true }).key)
    local again = support.run { "-e", ("print(ws.open(%q):mask '1440-1441':slice{to_s = 0.05}.key)"):format(path) }
    assert.equal(key .. "\n", again.stdout)
    assert.same(obs.description, load("return " .. obs.key)())
  end)

  it("gets a new key when its file changes", function()
    local changing = small()
    local key = ws.open(changing).key
    support.exec { "touch", "-d", "2001-01-01", changing }
    assert.are_not.equal(key, ws.open(changing).key)
  end)

  it("cannot be changed through what it hands out", function()
    local own = ws.open(path)
    local key = own.key
    own.description[1].stage, own.header.freqs_mhz[1] = "x", 0
    assert.equal(key, own.key)
    assert.equal(1, own:slice { from_mhz = 1500 }.header.nchan)
  end)

  it("can be saved over a file whose stream is out of reach", function()
    local copy = support.tmpfile "copy.fil"
    for count = 1, 3 do
      obs:slice { to_s = count / 100 }:save(copy)
      assert.equal(10 * count, ws.open(copy).header.nsamp)
    end
  end)

  describe("masked", function()
    local EXPECTED = { 1440, 1441, 1442, 1460, 1461 }

    it("by from_mhz and to_mhz, like a slice", function()
      assert.same({ 1440, 1441 }, masked_mhz(obs:mask { from_mhz = 1440, to_mhz = 1441 }))
      assert.same({ 1499, 1500 }, masked_mhz(obs:mask { from_mhz = 1499 }))
      assert.same({ 1437, 1438 }, masked_mhz(obs:mask { to_mhz = 1438 }))
    end)

    for _, spec in ipairs {
      "1440-1442,1460-1461",
      " 1442 - 1440 MHz; 1459.5..1461.5 ",
      "1440 to 1442, 1460.2, 1461, 2000-2100",
      "1440\u{2013}1442 1460:1461",
      { { 1440, 1442 }, "1460-1461" },
      { channels = { 40, 41, 59, 60, 61 } },
    } do
      it("by " .. require("ws.format").literal(spec), function()
        assert.same(EXPECTED, masked_mhz(obs:mask(spec)))
      end)
    end

    for how, text in pairs {
      ["a range a line"] = "1440-1442\n1460-1461",
      ["two columns, a title and comments"] = "Known interference\n# from to\n1440 1442 # radar\n\n1460\t1461\n",
      ["a spreadsheet's CSV"] = "\239\187\191From_MHz,To_MHz,What\r\n1440,1442,radar\r\n,,\r\n1460,1461,GPS L1\r\n",
      ["decimal commas"] = "1439,5;1442,5\n1459,9;1461\n",
    } do
      it("by a file of " .. how, function()
        assert.same(EXPECTED, masked_mhz(obs:mask(support.write(support.tmpfile "mask.txt", text))))
      end)
    end

    for message, text in pairs {
      ["line 2: expected a range"] = "1440-1442\n1460-14x1\n",
      ["line 1: expected a range"] = "1440-1442 and 1460-1461\n",
      ["line 3: expected a range"] = "from,to\n1440,1442\n,1461\n",
      ["line 1: 3 numbers on one line"] = "1440 1450 1460\n",
      ["line 1: 12 MHz is outside the band"] = "12\n13\n",
      ["with a point for decimals"] = "1400,5-1442,5\n",
    } do
      it("by a doubtful file says: " .. message, function()
        assert.error_matches(function()
          obs:mask(support.write(support.tmpfile "mask.txt", text))
        end, message, 1, true)
      end)
    end

    it("by a range between two centres loses the channel that holds it", function()
      assert.same({ 1450 }, masked_mhz(obs:mask "1450.1-1450.3"))
    end)

    it("outside its band warns", function()
      local mark = session.count_warnings()
      obs:mask "1.44-1.46"
      assert.matches("masks nothing", session.warnings_since(mark)[1])
    end)

    it("by two bare numbers asks which is meant", function()
      assert.error_matches(function()
        obs:mask { 1440, 1442 }
      end, "a range or two frequencies")
    end)
  end)
end)
