-- Assertions shared by the specs of readers and writers.
local assert = require "luassert"
local fixtures = require "support.fixtures"
local session = require "ws.c.session"
local support = require "support"

local formats = {}

-- Values that tell every sample, channel and product from its neighbours, from 0 to levels - 1.
function formats.pattern(levels)
  return function(t, c, product)
    return (t * 7919 + c * 104729 + (t * c) // 3 + (product or 1) * 31) % 65537 % levels
  end
end

local SMALL = { nchan = 24, nsamp = 100, nsblk = 10, value = formats.pattern(100) }

-- The path of a file of 24 channels and 100 samples, holding formats.pattern(100).
function formats.small(options)
  return fixtures.observation(fixtures.with(SMALL, options or {}))
end

local function assert_mentions(text, words)
  for _, word in ipairs(words) do
    assert(text:find(word, 1, true), ("%q is not in %q"):format(word, text))
  end
end

-- Runs `action`, whose warnings must hold all the words; with no words there must be none. Returns its result.
function formats.warns(words, action, ...)
  local mark = session.count_warnings()
  local result = action(...)
  local text = table.concat(session.warnings_since(mark), "\n")
  assert_mentions(text, words)
  assert(#words > 0 or text == "", "unexpected warning: " .. text)
  return result
end

function formats.open(path, options)
  return formats.warns({}, ws.open, path, options)
end

function formats.fails(words, action, ...)
  local ok, message = pcall(action, ...)
  assert(not ok, "no error was raised")
  assert_mentions(tostring(message), words)
end

-- Every sample must be expected(t, c), with t from 0 and c from 1 in the stream's order.
function formats.holds(stream, nsamp, nchan, expected)
  local array = stream:read()
  assert.same({ nsamp, nchan }, array.shape)
  for t, spectrum in ipairs(array:totable()) do
    for c, value in ipairs(spectrum) do
      local wanted = expected(t - 1, c)
      local close = math.abs(value - wanted) <= 1e-6 * math.abs(wanted)
      if not close then
        error(("sample %d, channel %d is %.9g, not %.9g"):format(t - 1, c, value, wanted), 2)
      end
    end
  end
end

function formats.equal(a, b)
  a, b = a:read(), b:read()
  assert.same(a.shape, b.shape)
  assert.equal(0, a:ne(b):sum())
end

local function integers(list)
  return ("=" .. ("i4"):rep(#list)):pack(table.unpack(list))
end

-- Writes a mask of PRESTO's. Channels count from 0 at the lowest frequency.
-- `per` has a list for each interval, or true for every channel.
function formats.rfifind(m)
  local counts, lists = {}, {}
  for i, list in ipairs(m.per) do
    counts[i], lists[i] = list == true and m.nchan or #list, list == true and "" or integers(list)
  end
  local channels, intervals = m.channels or {}, m.intervals or {}
  return support.write(support.tmpfile "x_rfifind.mask", table.concat {
    ("=dddddd"):pack(10, 4, m.mjd or 60000.25, m.interval_s, m.lowest_mhz or 1501 - m.nchan, m.width_mhz or 1),
    integers { m.nchan, #m.per, 20, #channels, table.unpack(channels) },
    integers { #intervals, table.unpack(intervals) },
    integers(counts),
    table.concat(lists),
  })
end

return formats
