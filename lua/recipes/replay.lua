-- Play a recording at its own pace, to rehearse a live search.
local c = require "ws.c.live"
local stat = require("ws.c.system").stat

local opt, files = ws.params {
  help = "Write a recording's bytes as fast as they were recorded, or faster, as in: whistler replay beam.fil | "
    .. "whistler search -",
  files = "one file: SIGPROC or PSRDADA, or with --to also PSRFITS",
  options = {
    { "speed", "number", default = 1, above = 0, help = "times real time" },
    { "times", "integer", default = 1, min = 1, help = "play the samples so many times, after one header" },
    { "to", "path", help = "a named pipe, or a new file for --follow, in place of standard output" },
  },
}

local PIECE_S, MOST_PIECE_BYTES = 0.01, 1 << 20
local HELD_UP_S = 1

local path = files[1]
if files[2] or not path then
  error("replay takes one file", 0)
end
local h = ws.open(path).header
if h.pipe or h.nsamp == 0 then
  error(path .. ": only a file with samples can be replayed", 0)
end
local input <close> = assert(io.open(path, "rb"))
local is_fits, size = input:read(6) == "SIMPLE", input:seek "end"
if is_fits and (opt.times > 1 or not opt.to) then
  error(path .. ": PSRFITS can only be played once, with --to FILE. For a pipe, save it as a .fil first", 0)
elseif opt.to and stat(opt.to) and not stat(opt.to).is_pipe then
  error(opt.to .. ": exists, and will not be replaced; give a new name or a named pipe", 0)
elseif not opt.to and require("ws.c.system").terminal_size(1) then
  error("standard output is a terminal; pipe it to a search, or give --to", 0)
end

---@return integer
local function header_bytes()
  input:seek "set"
  local start = input:read(1 << 16)
  return select(2, start:find("HEADER_END", 1, true)) or math.tointeger(start:match "HDR_SIZE%s+(%d+)") or 0
end

local first = header_bytes()
if h.voltages and first == 0 then
  error(path .. ": of voltages, only PSRDADA that starts with its header can be replayed; save it as .dada first", 0)
end
local time_bits = h.nchan * h.npol * h.nbits * (h.voltages == "complex" and 2 or 1)
local bytes = opt.times > 1 and math.min(h.nsamp * time_bits // 8, size - first) or size - first
local bytes_s = bytes / h.length_s * opt.speed
local piece = math.floor(math.max(1, math.min(bytes_s * PIECE_S, MOST_PIECE_BYTES)))
local output = opt.to and assert(io.open(opt.to, "wb")) or io.stdout

---The system's own copy is the faster, but refuses some outputs, such as a file that is appended to.
---@param at integer
---@param count integer
local function copy(at, count)
  local sent = c.copy(input, output, at, count) or 0
  if sent == count then
    return
  elseif sent > 0 then
    return copy(at + sent, count - sent)
  end
  input:seek("set", at)
  local written, fault = output:write((assert(input:read(count), path .. ": has shrunk")))
  if not (written and output:flush()) then
    error(("cannot write %s: %s"):format(opt.to or "the output", fault or "it is full"), 0)
  end
end

copy(0, first)
local started_s, done, worst_s = ws.now_s(), 0, 0
for _ = 1, opt.times do
  for at = 0, bytes - 1, piece do
    local count = math.min(piece, bytes - at)
    done = done + count
    local early_s = started_s + done / bytes_s - ws.now_s()
    if early_s > 0 then
      c.sleep(early_s)
    end
    worst_s = math.max(worst_s, -early_s)
    copy(first + at, count)
  end
end
if worst_s > HELD_UP_S then
  ws.note(("the replay was held up, by %.1f s at most"):format(worst_s))
end
