-- Writes files of voltages from the formats' descriptions, sharing nothing with the readers.
local assert = require "luassert"
local support = require "support"

local fixtures = {}

local HIGH = 3.316505

-- A code that tells each time, signal and part (0 real, 1 imaginary) from its neighbours. All count from 0.
function fixtures.code(nbits, t, signal, part)
  return (t * 7919 + signal * 104729 + t * signal // 3 + t * t % 251 + part * 31) % 65537 % (1 << nbits)
end

function fixtures.signed(code, nbits)
  return code >= 1 << nbits - 1 and code - (1 << nbits) or code
end

fixtures.OFFSET = {
  [1] = function(code)
    return 2 * code - 1
  end,
  [2] = function(code)
    return ({ -HIGH, -1, 1, HIGH })[code + 1]
  end,
  [4] = function(code)
    return code - 8
  end,
  [8] = function(code)
    return code - 127.5
  end,
  [16] = function(code)
    return code == 0 and 0 or code - 32768
  end,
}

-- The codes of times [from, from + count) of the listed signals, as [time][signal][part].
function fixtures.pack(o, from, count, signals)
  local bytes, byte, used = {}, 0, 0
  for t = from, from + count - 1 do
    for _, signal in ipairs(signals) do
      for part = 0, o.ndim - 1 do
        local code = fixtures.code(o.nbits, o.swapped and t ~ 1 or t, signal, part)
        byte, used = o.high_first and byte << o.nbits | code or byte | code << used, used + o.nbits
        if used >= 8 then
          bytes[#bytes + 1], byte, used = ("<I" .. used // 8):pack(byte), 0, 0
        end
      end
    end
  end
  return table.concat(bytes)
end

function fixtures.range(first, count)
  local list = {}
  for i = 1, count do
    list[i] = first + i - 1
  end
  return list
end

function fixtures.file(...)
  return support.write(support.tmpfile "voltages", table.concat { ... })
end

local function lines(defaults, keys, line)
  local text = {}
  for key, value in pairs(require("support.fixtures").with(defaults, keys or {})) do
    text[#text + 1] = value and line(key, value) or nil
  end
  table.sort(text)
  return table.concat(text)
end

local DADA = { HDR_SIZE = 4096, FREQ = 1400, BW = 16, TSAMP = 0.0625, NBIT = 8, NDIM = 2, NPOL = 2 }
DADA.UTC_START = "2023-02-25-01:00:00"

-- A key that is false is left out.
function fixtures.dada_header(keys)
  local text = lines(DADA, keys, function(key, value)
    return ("%s %s\n"):format(key, value)
  end)
  return text .. ("\0"):rep((math.tointeger(keys and keys.HDR_SIZE) or 4096) - #text)
end

local GUPPI = { OBSFREQ = 1400, OBSBW = 4, OBSNCHAN = 4, NPOL = 4, TBIN = 1e-6, STT_IMJD = 60000, STT_SMJD = 10 }

function fixtures.guppi_header(keys)
  local text = lines(GUPPI, keys, function(key, value)
    return ("%-80s"):format(("%-8s= %s"):format(key, type(value) == "string" and "'" .. value .. "'" or value))
  end) .. ("%-80s"):format "END"
  return text .. ("\0"):rep(tonumber(keys.DIRECTIO) == 1 and - #text % 512 or 0)
end

-- Frame `slot` of a thread, where o.per_second frames make a second. The thread's signals start at `signal`.
function fixtures.vdif_frame(o, slot, thread, signal)
  local payload = fixtures.pack(o, slot * o.samples, o.samples, fixtures.range(signal, o.nchan))
  local extension = o.legacy and "" or ("<I4I4I4I4"):pack(o.word4 or 0, 0, 0, 0)
  return ("<I4I4I4I4"):pack(
    (o.legacy and 1 << 30 or 0) | (o.second or 100) + slot // o.per_second,
    (o.epoch or 46) << 24 | slot % o.per_second,
    math.tointeger(math.log(o.nchan, 2)) << 24 | (16 + #extension + #payload) // 8,
    o.ndim - 1 << 31 | o.nbits - 1 << 26 | thread << 16
  ) .. extension .. payload
end

function fixtures.mark5b_frame(day_and_second, number, payload)
  return ("<I4I4I4I4"):pack(0xabaddeed, number, tonumber(day_and_second, 16), 0) .. payload
end

-- Sample (t, p, c), from 0, must be level(code) of the recorded signal `signal(t, p, c)`, or 0 if that is nil.
function fixtures.holds(stream, shape, o, signal, level)
  local array = stream:read()
  assert.same(shape, array.shape)
  local parts = { [0] = array:real():reshape { array.size }:totable(), array:imag():reshape { array.size }:totable() }
  for i = 0, #parts[0] - 1 do
    local t, p, c = i // (shape[2] * shape[3]), i // shape[3] % shape[2], i % shape[3]
    local s = signal(t, p, c)
    for part = 0, 1 do
      local wanted = s and part < o.ndim and level(fixtures.code(o.nbits, t + (o.from or 0), s, part), o.nbits) or 0
      if math.abs(parts[part][i + 1] - wanted) > 1e-6 then
        error(("time %d, polarisation %d, channel %d is %g, not %g"):format(t, p, c, parts[part][i + 1], wanted), 2)
      end
    end
  end
end

return fixtures
