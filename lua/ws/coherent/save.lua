-- Saves a long dedispersed recording in pieces of time, which workers write straight into one partial output.
local c = require "ws.c.partial_output"
local coherent = require "ws.c.coherent"
local files = require "ws.files"
local split = require "ws.search.split"
local streams = require "ws.stream"

local save = {}

-- Voltage samples in a piece, so that it takes a second or two.
local PIECE_SAMPLES = { cpu = 1 << 25, gpu = 1 << 33 }
local LEAST_BLOCKS = 16 -- in a piece; one at each end is computed twice
local MOST_PIECES = 4096
local FORMATS = { fil = true, fits = true, sf = true }

---@class ws.SaveJob
---@field stream userdata
---@field path string
---@field nbits integer
---@field device string
---@field count integer pieces

---Kept for a job's next piece, as long as the job is.
local partials = setmetatable({}, { __mode = "k" }) ---@type table<ws.SaveJob, userdata>

local function rest()
  for job, partial in pairs(partials) do
    c.close(partial)
    partials[job] = nil
  end
end

---@param job ws.SaveJob
---@return userdata
local function partial_of(job)
  if not partials[job] then
    local tag = ("%s %d %s"):format(job.device, job.nbits, streams.key(job.stream))
    partials[job] = c.open(job.stream, job.path, job.nbits, tag)
  end
  return partials[job]
end

---@param job ws.SaveJob
---@param index integer
---@return integer first
---@return integer count
local function times_of(job, index)
  local nsamp = streams.values(job.stream).nsamp
  local first = nsamp * (index - 1) // job.count
  return first, nsamp * index // job.count - first
end

---@param job ws.SaveJob
---@param index integer
---@return {clipped: integer, hash: integer}
function save.piece(job, index)
  local clipped = c.write(partial_of(job), times_of(job, index))
  return { clipped = clipped, hash = c.hash(partial_of(job), times_of(job, index)) }
end

---@param stream userdata
---@param device string
---@return integer
local function count_pieces(stream, device)
  local voltages = stream
  while not streams.values(voltages).voltages do
    voltages = streams.state(voltages).input --[[@as userdata]]
  end
  local h, channels = streams.values(stream), streams.values(voltages)
  local times = h.length_s / channels.tsamp_s
  local by_work = times * channels.nchan * channels.npol / PIECE_SAMPLES[device]
  return math.floor(math.min(by_work, times / coherent.convolution(stream).step / LEAST_BLOCKS, h.nsamp, MOST_PIECES))
end

---@param stream userdata
---@param path string
---@param nbits? integer
---@return boolean saved false if the stream is too short for this, or the format has no partial output
function save.in_pieces(stream, path, nbits)
  if not FORMATS[files.extension(path)] or streams.values(stream).voltages or streams.values(stream).pipe then
    return false
  end
  local device = split.one_kind_of_device()
  local count = count_pieces(stream, device)
  local job = { stream = stream, path = path, nbits = nbits or 32, device = device, count = count }
  if job.count < 2 then
    return false
  end
  local _ <close> = setmetatable({}, { __close = rest })
  partial_of(job) -- so that a bad path or nbits fails once, and plainly
  local written = split.map(stream, job.count, function(index)
    return save.piece(job, index)
  end)
  -- The partial output may have been removed before a --resume, or a node may not share this folder. Opening it
  -- anew makes a network file system show what other nodes wrote.
  rest()
  local clipped = 0
  for index, piece in ipairs(written) do
    local is_whole = c.hash(partial_of(job), times_of(job, index)) == piece.hash
    clipped = clipped + (is_whole and piece or save.piece(job, index)).clipped
  end
  c.commit(partial_of(job), clipped)
  return true
end

return save
