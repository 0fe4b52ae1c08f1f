local formats = require "support.formats"
local support = require "support"

local small, open, holds = formats.small, formats.open, formats.holds
local value = formats.pattern(100)

describe("slicing, masking and downsampling", function()
  after_each(function()
    ws.settings { memory = 0, threads = 2 }
  end)

  it("keep the observation's start and reference frequency", function()
    local sliced = open(small()):slice { from_s = 0.02, to_mhz = 1490 }
    local h = sliced:slice({ from_s = 0.03 }):downsample({ time = 4, channels = 3 }).header
    assert.same({ 21600, 1500 }, { h.mjd_s, h.ref_freq_mhz })
    assert.same({ 17, 0.004, 3, 32 }, { h.nsamp, h.tsamp_s, h.chan_width_mhz, h.nbits })
    assert.near(0.03, h.start_s, 1e-12)
    assert.same({ 1489, 1486, 1483, 1480 }, h.freqs_mhz)
  end)

  it("mask the same 21 channels in either band order", function()
    for _, ascending in ipairs { false, true } do
      holds(open(small { nchan = 256, ascending = ascending }):mask "1300-1320", 100, 256, function(t, stored)
        local c = ascending and 257 - stored or stored
        return (c < 181 or c > 201) and value(t, c) or 0
      end)
    end
  end)

  it("leave NaN and infinities out of means", function()
    local function spoiled(t)
      return ({ 0 / 0, math.huge, 6, 8 })[t % 4 + 1]
    end
    holds(open(small { nbits = 32, value = spoiled }):downsample { time = 4 }, 25, 24, function()
      return 7
    end)
  end)

  it("agree with plain loops, whatever the threads and memory", function()
    local paths = small { format = "fits", nchan = 200, nsblk = 70, parts = { 700, 70, 1230 } }
    local obs = ws.open { paths[1], paths[3] }
    math.randomseed(11)
    for _ = 1, 8 do
      local first, top, masked = math.random(0, 600), math.random(1, 50), math.random(60, 150)
      local time, channels = ({ 1, 8, 27 })[math.random(3)], math.random(1, 7)
      ws.settings { threads = math.random(1, 5), memory = math.random(1, 4) << 20 }
      local stream = obs
        :mask({ channels = { masked } })
        :slice({ from_s = first / 1000, to_mhz = 1501 - top })
        :downsample { time = time, channels = channels }
      local path = support.tmpfile "result.fil"
      stream:save(path)
      ws.settings { memory = 0 }
      holds(open(path), (2000 - first) // time, (201 - top) // channels, function(t, c)
        local sum, count = 0, 0
        for i = first + t * time, first + (t + 1) * time - 1 do
          for k = top + (c - 1) * channels, top + c * channels - 1 do
            if k ~= masked and (i < 700 or i >= 770) then
              sum, count = sum + value(i, k), count + 1
            end
          end
        end
        return count > 0 and sum / count or 0
      end)
    end
  end)

  it("refuse factors larger than the stream", function()
    local obs = open(small())
    formats.fails({ "101 samples", "100" }, obs.downsample, obs, { time = 101 })
    formats.fails({ "25 channels", "24" }, obs.downsample, obs, { channels = 25 })
  end)
end)
