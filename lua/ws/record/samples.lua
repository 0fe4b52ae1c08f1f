-- Compares files of samples within the tolerance between devices, whole or by the spot values that a record keeps.
local check = require "ws.check"
local declare = require "ws.declare"
local files = require "ws.files"
local format = require "ws.format"
local lists = require "ws.lists"

local samples = {}

local PEAK_SHARE = 1e-4 -- of the largest value in a block
local OWN_SHARE = 0.01 -- of an array's element, unless it may be rounding error
local MAX_ROUNDING_RATIO, MIN_SIGNAL_VALUES = 1e12, 64
local ARCHIVE_SHARE = 0.01 -- a fold magnifies the least change in its samples
local ROUNDED_SHARE = 0.01 -- of integer samples may be one level off
local BLOCK_VALUES, SPOT_PLACES, SPOT_VALUES, MAX_SPOTTED_ARRAY_BYTES = 1 << 22, 16, 16, 64 << 20
local STREAMS = " fil tim dat dada fits sf "
local HEADER = { "nsamp", "nchan", "npol", "nbits", "tsamp_s", "mjd", "freq_lo_mhz", "freq_hi_mhz", "source" }

---@class ws.Samples
---@field header table what must be equal
---@field length integer along the first axis
---@field width integer values at each place on it
---@field read fun(first: integer, count: integer): any from 0, as a flat array

---@param title string
---@param ... any
---@return any
local function call(title, ...)
  return declare.find(title).run(...) -- directly, because this is no call of the recipe's
end

---@param array any
---@return ws.Samples
local function of_array(array)
  local flat = array:reshape { -1 }
  local function read(first, count)
    return flat:slice { from = first + 1, to = first + count }
  end
  return { header = { shape = array.shape, dtype = array.dtype }, length = flat.size, width = 1, read = read }
end

---@param path string
---@return ws.Samples
local function of_stream(path)
  local stream = call("ws.open", path, {})
  local h = stream.header
  local function read(first, count)
    local part = stream:slice { from_s = h.start_s + first * h.tsamp_s, to_s = h.start_s + (first + count) * h.tsamp_s }
    return call("stream:read", part):reshape { -1 }
  end
  return { header = lists.pick(h, HEADER), length = h.nsamp, width = h.nchan * h.npol, read = read }
end

---@param path string
---@return ws.Samples
local function of_archive(path)
  local stored = require("ws.archive.read").state(path).profiles
  local profiles = of_array(stored:reshape { stored.shape[1], -1, stored.shape[4] })
  profiles.header.folded = true
  return profiles
end

---@param path string
---@return ws.Samples? nothing if it holds none
function samples.open(path)
  local opened, found = pcall(function()
    local extension = files.extension(path)
    local array = extension == "npy" and call("ws.load", path, {})
    return check.is(array, "array") and of_array(array)
      or extension == "ar" and of_archive(path)
      or STREAMS:find(" " .. extension .. " ", 1, true) and of_stream(path)
  end)
  return opened and found and found.length > 0 and found or nil
end

---@param file ws.Samples
---@return number[]
local function spot_values(file)
  local values, count = {}, math.min(file.length, math.max(1, SPOT_VALUES // file.width))
  for place = 0, SPOT_PLACES - 1 do
    local part = file.read((file.length - count) * place // (SPOT_PLACES - 1), count)
    for _, value in ipairs((part:slice { step = math.max(1, part.size // SPOT_VALUES) } + 0):real():totable()) do
      values[#values + 1] = value - value == 0 and tonumber(("%.7g"):format(value)) or 0
    end
  end
  return values
end

---What a record keeps of a file of samples, for when the file itself is not at hand.
---@param path string
---@param bytes integer
---@return {header: table, values: number[]}?
function samples.spots(path, bytes)
  local is_read_whole = files.extension(path) == "npy" or files.extension(path) == "ar"
  local file = not (is_read_whole and bytes > MAX_SPOTTED_ARRAY_BYTES) and samples.open(path)
  local read, values = pcall(spot_values, file)
  return file and read and { header = file.header, values = values } or nil
end

---@param a table
---@param b table
---@return string? fault
local function compare_headers(a, b)
  for _, name in ipairs(lists.sorted_names(b)) do
    if format.literal(a[name]) ~= format.literal(b[name]) then
      return ("its %s was %s, and is %s"):format(name, format.brief(a[name]), format.brief(b[name]))
    end
  end
end

---Whether each of an array's small values is right in its own terms, as a probability must be. In single precision,
---and in a signal that crosses zero, they are what is left of larger ones, so only a vast ratio is more than rounding.
---@param a any
---@param b any
---@param apart any
---@param header table
---@return boolean
local function small_values_agree(a, b, apart, header)
  local size, least = 1, ws.where((a + 0):abs():lt((b + 0):abs()), a + 0, b + 0):abs()
  for _, length in ipairs(header.shape) do
    size = size * length
  end
  local is_signal = header.dtype == "float32" or header.dtype:find "complex"
    or header.dtype == "float64" and size >= MIN_SIGNAL_VALUES and a:lt(0):sum() > 0 and a:gt(0):sum() > 0
  return (is_signal and apart:gt(MAX_ROUNDING_RATIO * least) & least:gt(0) or apart:gt(OWN_SHARE * least)):sum() == 0
end

---@param a any
---@param b any
---@param header table
---@return boolean
local function are_close(a, b, header)
  local same = a:eq(b) | a:isnan() & b:isnan()
  local apart = ws.where(same, 0, (a + 0 - b):abs())
  local sizes = ws.where(a:isfinite(), (a + 0):abs(), 0)
  local is_array = header.shape and not header.folded
  if apart:isfinite():sum() < apart.size or is_array and not small_values_agree(a, b, apart, header) then
    return false
  elseif (header.nbits or 32) < 32 and same:sum() >= (1 - ROUNDED_SHARE) * a.size - 1 then
    -- PSRFITS scales its levels, so one may be far less than 1.
    local level = math.min(1, (a:max() - a:min()) / math.min(2 ^ header.nbits - 1, 8))
    if apart:max() <= 1.001 * level then
      return true
    end
  end
  return apart:max() <= (header.folded and ARCHIVE_SHARE or PEAK_SHARE) * sizes:max()
end

---@param a ws.Samples
---@param b ws.Samples
---@return string? fault
function samples.compare(a, b)
  local fault, block = compare_headers(a.header, b.header), math.max(1, BLOCK_VALUES // a.width)
  for first = 0, fault and -1 or a.length - 1, block do
    local count = math.min(block, a.length - first)
    if not are_close(a.read(first, count), b.read(first, count), a.header) then
      return ("its values have changed, first among samples %d to %d"):format(first + 1, first + count)
    end
  end
  return fault
end

---@param a {header: table, values: number[]}
---@param b {header: table, values: number[]}
---@return string? fault
function samples.compare_spots(a, b)
  local close = #a.values == #b.values and #a.values > 0 and are_close(ws.array(a.values), ws.array(b.values), a.header)
  return compare_headers(a.header, b.header) or not close and "its values have changed" or nil
end

return samples
