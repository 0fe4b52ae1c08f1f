-- Searches, and assertions on their candidates.
local assert = require "luassert"
local fixtures = require "support.fixtures"
local support = require "support"

local search = {}

local function opened(source)
  return getmetatable(source) and type(source) ~= "string" and source or ws.open(source)
end

-- Searches a stream as it is, afresh. The options are those of ws.dm_plan and :pulses together.
function search.as_is(stream, options)
  local o = fixtures.with({ max_dm = 600, min_snr = 8 }, options or {})
  local plan = o.dms or ws.dm_plan(stream, { min_dm = o.min_dm, max_dm = o.max_dm, loss = o.loss })
  local wanted = { min_snr = o.min_snr, max_width_s = o.max_width_s, subbands = o.subbands, cache = false }
  return stream:dedisperse(plan):pulses(wanted)
end

-- Cleans and searches a stream, a file or a list of files.
function search.run(source, options)
  return search.as_is(opened(source):clean(), options)
end

-- Cleans and searches the file that fixtures.observation makes.
function search.fixture(file_options, options)
  return search.run(fixtures.observation(file_options), options)
end

local simulated = {}

-- support.simulate of 256 channels, 1200 to 1500 MHz and 256 us, with the options in a string. Files are reused.
function search.simulate(options)
  if not simulated[options] then
    local words = { "--preset", "small" }
    for word in options:gmatch "%S+" do
      words[#words + 1] = word
    end
    local path, bursts = support.simulate("sky.fil", words)
    for _, burst in ipairs(bursts) do
      burst.width_s = burst.fwhm_s
    end
    simulated[options] = { path, bursts }
  end
  return table.unpack(simulated[options])
end

local function describe(burst)
  return ("%.4f s, DM %.2f, %.2f ms wide, S/N %.1f"):format(burst.time_s, burst.dm, 1e3 * burst.width_s, burst.snr)
end

local function listing(found)
  local lines = { ("%d candidates"):format(#found) }
  for i = 1, math.min(#found, 8) do
    lines[i + 1] = describe(found[i])
  end
  return table.concat(lines, "; ")
end

function search.count(expected, found)
  assert(#found == expected, ("expected %d, got %s"):format(expected, listing(found)))
end

-- The brightest candidate whose sweep stays close to the burst's over the burst's band. Close is `slack_s`, or
-- the burst's width, and at least 1 ms; or half its width as observed, which smearing adds to.
function search.match(found, burst)
  burst = fixtures.with(fixtures.BURST, burst or {})
  for _, row in ipairs(found) do
    local miss_s = 0
    for _, freq in ipairs { burst.freq_lo_mhz or row.freq_lo_mhz, burst.freq_hi_mhz or row.freq_hi_mhz } do
      local late_s = row.time_s - burst.time_s + fixtures.delay_s(row.dm - burst.dm, freq, row.ref_freq_mhz)
      miss_s = math.max(miss_s, math.abs(late_s))
    end
    if miss_s <= (burst.slack_s or math.max(burst.width_s, 0.001, math.min(row.width_s / 2, 0.005))) then
      return row
    end
  end
  error(("missed %s among %s"):format(describe(burst), listing(found)), 2)
end

-- There is one candidate for each burst and no other. Its S/N is within 15%, or 3, of `kept` (1) times the ideal.
function search.finds(found, bursts, kept)
  bursts = bursts or { fixtures.BURST }
  for _, burst in ipairs(bursts) do
    local row, snr = search.match(found, burst), (kept or 1) * (burst.snr or fixtures.BURST.snr)
    local close = math.abs(row.snr - snr) <= math.max(0.15 * snr, 3)
    assert(close, ("expected S/N %.1f, got %s"):format(snr, describe(row)))
  end
  search.count(#bursts, found)
  return found[1]
end

-- Every column of every row is equal. Pieces of an observation each group only their own repeats into sources.
function search.identical(expected, found, context, in_pieces)
  assert(#expected == #found, ("%s: %s, against %s"):format(context, listing(found), listing(expected)))
  for i, row in ipairs(expected) do
    for _, name in ipairs(expected.columns) do
      local excused = in_pieces and name:find "^source"
      assert(excused or row[name] == found[i][name], ("%s: row %d differs in %s"):format(context, i, name))
    end
  end
end

-- The same bursts with S/N within 1%, excusing those that close to the threshold.
function search.equivalent(a, b)
  for one, other in pairs { [a] = b, [b] = a } do
    for _, row in ipairs(one) do
      if row.snr > 1.01 * one.options.min_snr then
        assert.near(row.snr, search.match(other, row).snr, 0.01 * row.snr)
      end
    end
  end
end

-- Calls `action` with some of ws.settings changed.
function search.with_settings(changes, action, ...)
  local before, restore = ws.settings(), {}
  for name in pairs(changes) do
    restore[name] = before[name] or 0
  end
  ws.settings(changes)
  local ok, result = pcall(action, ...)
  ws.settings(restore)
  return ok and result or error(result, 0)
end

-- The least memory, in MiB, that `action` asks for when given too little.
function search.least_mib(action, ...)
  local ok, message = pcall(search.with_settings, { memory = "1M" }, action, ...)
  return ok and 1 or tonumber((assert(tostring(message):match "needs (%d+) MiB", message)))
end

return search
