-- Checks a file against a record's size and hash, and finds a record's inputs without trusting its paths.
local c = require "ws.c.io_log"
local files = require "ws.files"
local paths = require "ws.record.paths"
local system = require "ws.c.system"

local contents = {}

local OBSERVATIONS = " fil tim fits sf dada raw vdif m5b "

---@param hash string
---@return integer sum
---@return integer moment
local function parse_hash(hash)
  return tonumber(hash:sub(1, 16), 16), tonumber(hash:sub(17), 16)
end

---The first byte of the one chunk whose change would turn one hash into the other, if there is such a chunk.
---@param before string
---@param after string
---@param bytes integer
---@return integer?
local function changed_chunk(before, after, bytes)
  local sum_before, moment_before = parse_hash(before)
  local sum_after, moment_after = parse_hash(after)
  local step, moved = sum_after - sum_before, moment_after - moment_before
  local odd, reduced = step, moved
  while odd ~= 0 and odd & 1 == 0 do
    odd, reduced = odd >> 1, reduced >> 1
  end
  local inverse = odd -- modulo 2^64, by Newton's method
  for _ = 1, 5 do
    inverse = inverse * (2 - odd * inverse)
  end
  local number = reduced * inverse & (1 << 40) - 1
  local first = (number - 1) * c.CHUNK_BYTES
  return number * step == moved and first >= 0 and first < bytes and first or nil
end

---How a file has changed, as the end of a sentence about it; nil if it has not.
---@param before {bytes: integer, hash: string}
---@param after {bytes: integer, hash: string?}
---@return string? change
---@return boolean? in_one_chunk
function contents.change(before, after)
  if before.bytes ~= after.bytes then
    return ("its size is no longer %d bytes"):format(before.bytes)
  elseif before.hash ~= after.hash then
    local first = changed_chunk(before.hash, after.hash, before.bytes)
    local last = first and math.min(first + c.CHUNK_BYTES, before.bytes) - 1
    return first and ("within bytes %d to %d"):format(first, last) or "in more than one place", first ~= nil
  end
end

---@param recorded {bytes: integer, hash: string, ranges: integer[]?}
---@param status table of the file that is there now
---@return string? change
---@return boolean? in_one_chunk
function contents.check(recorded, status)
  local ranges = recorded.ranges or { 0, status.bytes }
  local hash = status.bytes == recorded.bytes and c.hash_file(status.path, ranges) or nil
  return contents.change(recorded, { bytes = status.bytes, hash = hash })
end

---@param path string
---@return table? status
function contents.file_at(path)
  local status = system.stat(path)
  return status and not status.is_folder and status or nil
end

---Below the user's folder, by as much of the end of its recorded names as exists there.
---@param input ws.RecordedInput
---@param data string
---@return table[] statuses
local function under_data(input, data)
  local found = {}
  for _, path in ipairs { input.path, table.unpack(input.other_names or {}) } do
    local names = paths.split(path)
    for first = 1, #names do
      local rest = table.concat(names, "/", first)
      found[#found + 1] = not ("/" .. rest):find "/%." and contents.file_at(data .. "/" .. rest) or nil
    end
  end
  return found
end

---@param input ws.RecordedInput
---@param record table
---@param record_path string
---@return table? status
local function near_record(input, record, record_path)
  for _, path in ipairs { input.path, table.unpack(input.other_names or {}) } do
    local name = paths.name(path)
    local status = contents.file_at(paths.moved(path, record, record_path))
      or contents.file_at(path)
      or contents.file_at(paths.folder(record_path) .. "/" .. name)
      or contents.file_at("./" .. name)
    if status then
      return status
    end
  end
end

---@class ws.FoundInput
---@field path string real
---@field change? string
---@field admitted boolean whether the recipe may read it

---A record may name any file, so a recipe gets one only if its author has shown that they had it, or the user
---put it where inputs are looked for.
---@param input ws.RecordedInput
---@param status table
---@param folders {data: string?, record: string}
---@param chosen boolean it was reached through the user's folder
---@return ws.FoundInput
local function examine(input, status, folders, chosen)
  local change, in_one_chunk = contents.check(input, status)
  local ranges = input.ranges
  local is_whole = input.bytes == 0 or #ranges == 2 and ranges[1] == 0 and ranges[2] >= input.bytes
  local is_known = ranges[1] == 0 and (ranges[2] or 0) > 0 and not change
    or in_one_chunk and ranges[1] == 0 and ranges[2] > c.CHUNK_BYTES and input.bytes > c.CHUNK_BYTES
  local is_observation = OBSERVATIONS:find(" " .. files.extension(status.path) .. " ", 1, true) ~= nil
  local admitted = is_whole and not change
    or chosen and paths.is_openly_below(status.path, folders.data)
    or is_observation and (chosen or is_known or paths.is_openly_below(status.path, folders.record))
  return { path = status.path, change = change, admitted = admitted or false }
end

---@param input ws.RecordedInput
---@param record table
---@param record_path string real
---@param data? string real
---@return ws.FoundInput?
function contents.find_input(input, record, record_path, data)
  local folders, first = { data = data, record = paths.folder(record_path) }, nil
  for _, status in ipairs(data and under_data(input, data) or {}) do
    local found = examine(input, status, folders, true)
    if not found.change then
      return found
    end
    first = first or found
  end
  local status = not first and near_record(input, record, record_path)
  return first or status and examine(input, status, folders, false) or nil
end

return contents
