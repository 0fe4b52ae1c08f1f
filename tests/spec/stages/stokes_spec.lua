-- Polarisation products, from files through stages to files.
local fixtures = require "support.fixtures"
local formats = require "support.formats"
local support = require "support"

local small, open, fails = formats.small, formats.open, formats.fails
local value = formats.pattern(100)

-- Every sample must be expected(t, c)[product], with t from 0.
local function holds(stream, expected)
  local array = stream:read()
  assert.same({ stream.header.nsamp, 4, stream.header.nchan }, array.shape)
  for t, products in ipairs(array:totable()) do
    for c = 1, #products[1] do
      for p, wanted in ipairs(expected(t - 1, c)) do
        local close = math.abs(products[p][c] - wanted) < 1e-3
        if not close then
          error(("[%d][%d][%d] is %g, not %g"):format(t, p, c, products[p][c], wanted), 2)
        end
      end
    end
  end
end

local function linear(t, c)
  local aa, bb = value(t, c, 1), value(t, c, 2)
  return { aa + bb, aa - bb, 2 * value(t, c, 3), 2 * value(t, c, 4) }
end

local function product(array, p)
  return array:slice { axis = 2, from = p, to = p }:reshape { array.shape[1], -1 }
end

local function saved(stream, name, options)
  local path = support.tmpfile(name)
  stream:save(path, options)
  return open(path)
end

describe(":stokes", function()
  it("follows the PSR/IEEE convention, whatever the feed and back end", function()
    -- One wave, as each feed records it: {AA, BB, CR, CI} or, in a file of Stokes parameters, what those make.
    local I, Q, U, V = 20, 8, -6, 2
    for _, case in ipairs {
      { { FD_POLN = "LIN" }, { 14, 6, -3, 1 } },
      { { FD_HAND = -1 }, { 6, 14, -3, -1 } },
      { { BE_PHASE = -1 }, { 14, 6, -3, -1 } },
      { { BE_DCC = 0 }, { 14, 6, -3, -1 } },
      { { BE_DCC = 0, OBSBW = 0 }, { 14, 6, -3, 1 } },
      { { BE_DCC = 0, BE_PHASE = -1 }, { 14, 6, -3, 1 } },
      { { FD_POLN = "CIRC" }, { 11, 9, 4, -3 } },
      { { FD_POLN = "CIRC", FD_HAND = -1 }, { 9, 11, 4, 3 } },
      { { POL_TYPE = "IQUV" }, { I, Q, U, V } },
      { { POL_TYPE = "IQUV", FD_HAND = -1 }, { I, -Q, U, -V } },
      { { POL_TYPE = "IQUV", FD_POLN = "CIRC", BE_PHASE = -1 }, { I, Q, -U, V } },
    } do
      local function recorded(_, _, p)
        return case[2][p]
      end
      local obs = open(small { format = "fits", npol = 4, nbits = 32, header = case[1], value = recorded })
      local iquv = obs:stokes()
      local copies = { obs, saved(obs, "a.sf"), saved(obs, "a.fil"), saved(iquv, "b.sf"), saved(iquv, "b.fil") }
      for _, stream in ipairs(copies) do
        holds(stream:stokes(), function()
          return { I, Q, U, V }
        end)
      end
    end
  end)

  it("takes cross products as signed bytes from GUPPI, or if they wrap around", function()
    local function stokes_of(cross, options, open_options)
      options.npol, options.value = 4, function(t, c, p)
        return p <= 2 and 200 or cross(t, c) % 256
      end
      return open(small(options), open_options):stokes()
    end
    local function steady()
      return -20
    end
    local function noisy(t, c)
      return value(t, c) % 21 - 10
    end
    local guppi = { format = "fits", header = { BACKEND = "GUPPI" } }
    assert.equal(-40, stokes_of(steady, guppi):read()[1][3][1])
    assert.equal(472, stokes_of(steady, guppi, { signed = false }):read()[1][3][1])
    for _, format in ipairs { "fits", "fil" } do
      holds(stokes_of(noisy, { format = format }, { pol_type = "AABBCRCI" }), function(t, c)
        return { 400, 0, 2 * noisy(t, c), 2 * noisy(t, c) }
      end)
    end
  end)

  it("says what is lacking", function()
    fails({ "four polarisation products", "has 2" }, open(small { npol = 2 }).stokes, open(small { npol = 2 }))
    local obs = open(small { format = "fits", npol = 4 })
    fails({ "has 1" }, obs.stokes, obs:stokes "I")
    for _, name in ipairs { "a.tim", "a.dat" } do
      fails({ "cannot hold Stokes", ':stokes "I"' }, obs.save, obs:stokes():dedisperse(0), support.tmpfile(name))
      formats.equal(saved(obs:stokes():dedisperse(0):stokes "I", name), obs:dedisperse(0))
    end
  end)

  support.each_device(function(_, it)
    it("unpacks every depth, with each product's scales", function()
      local options = { format = "fits", npol = 4 }
      function options.scale(row, c, p)
        return p + row % 2 + c / 8
      end

      function options.offset(row, c, p)
        return c - 10 * p + row
      end

      for _, nbits in ipairs { 1, 2, 4, 8, 16, 32 } do
        options.nbits, options.value = nbits, formats.pattern(math.min(100, 1 << nbits))
        -- Dedispersion is what takes the packed samples to the device.
        holds(open(small(options)):stokes():dedisperse(0), function(t)
          local x = { 0, 0, 0, 0 }
          for i = 0, 4 * 24 - 1 do
            local c, p = i // 4 + 1, i % 4 + 1
            x[p] = x[p] + options.value(t, c, p) * options.scale(t // 10, c, p) + options.offset(t // 10, c, p)
          end
          return { x[1] + x[2], x[1] - x[2], 2 * x[3], 2 * x[4] }
        end)
      end
      holds(open(small { npol = 4 }, { pol_type = "AABBCRCI" }):stokes(), linear)
    end)

    it("means the same before and behind any stage, and its I is total intensity", function()
      local obs = open(fixtures.observation { format = "fits", npol = 4, nchan = 16, nsamp = 5000, bursts = {} })
      local double = ws.kernel {
        args = "const float x[nt][nchan], float y[nt][nchan]",
        over = "t < nt, c < nchan",
        body = "y[t][c] = 2 * x[t][c];",
      }
      local burst = { pulses = { { time_s = 2, dm = 50, snr = 30 } } }
      for _, stage in ipairs {
        { "slice", { from_s = 1, to_mhz = 1495 } },
        { "mask", { channels = { 3 } } },
        { "downsample", { time = 3, channels = 2 } },
        { "clean" },
        { "dedisperse", { 10, 300 } },
        { "apply", double },
        { "inject", burst },
      } do
        local function staged(stream)
          return stream[stage[1]](stream, stage[2])
        end
        formats.equal(staged(obs:stokes()), staged(obs):stokes())
        local array = staged(obs):stokes():read()
        assert.equal(0, product(array, 1):ne(staged(obs):read()):sum())
        for p = 2, 4 do
          assert.is_true(product(array, p):std() > 0.5)
        end
      end
      local added = obs:inject(burst):stokes():read() - obs:stokes():read()
      assert.equal(added:abs():sum(), product(added, 1):sum())
    end)

    it("keeps a burst's polarisation through cleaning and dedispersion", function()
      local bursts = {}
      for p, snr in ipairs { 300, 100, 120, 60 } do
        bursts[p] = { time_s = 2, dm = 3000, width_s = 0.002, snr = snr, product = p }
      end
      local options = { format = "fits", npol = 4, nchan = 64, nsamp = 5000, nbits = 32, bursts = bursts }
      local obs = open(fixtures.observation(options))
      local series = obs:clean():dedisperse(3000):stokes():slice { from_s = 1.996, to_s = 2.004 }:read()
      for p, share in ipairs { 1, 0.5, 0.6, 0.3 } do
        assert.near(share, product(series, p):sum() / product(series, 1):sum(), 0.03) -- noise is about 0.01
      end
      local plan = ws.dm_plan(obs, { min_dm = 2900, max_dm = 3100 })
      assert.equal(obs:clean():dedisperse(plan):pulses()[1].snr, obs:stokes():clean():dedisperse(plan):pulses()[1].snr)
    end)
  end)
end)

describe("saving", function()
  for _, name in ipairs { "a.fil", "a.sf" } do
    it("as " .. name .. " keeps every product of a recording that is only sliced, masked or downsampled", function()
      local function cut(npol)
        local obs = open(small { format = "fits", npol = npol })
        return obs:slice { from_s = 0.013, to_mhz = 1496 }:mask { channels = { 3 } }:downsample { time = 2 }
      end
      formats.equal(saved(cut(4), name):stokes(), cut(4):stokes())
      formats.equal(saved(cut(2), name), cut(2))
      assert.equal(2, saved(cut(2), name).header.npol)
      assert.equal(1, saved(cut(4):stokes "I", name).header.npol)
      assert.equal(1, saved(cut(4):normalise(), name).header.npol)
      local exact = saved(open(small { format = "fits", npol = 4 }), name)
      assert.equal(8, exact.header.nbits)
      holds(exact:stokes(), linear)
    end)

    it("as " .. name .. " in few bits keeps the products in proportion", function()
      local iquv = open(small { format = "fits", npol = 4 }):stokes()
      local before, after = iquv:read(), saved(iquv, name, { nbits = 16 }):stokes():read()
      local function ratio(array, p)
        return product(array, p):std { axis = 1 } / product(array, 1):std { axis = 1 }
      end
      for p = 2, 4 do
        assert.near(0, (ratio(after, p) - ratio(before, p)):abs():max(), 0.005) -- a level is 1/256 of sigma
      end
    end)
  end
end)
