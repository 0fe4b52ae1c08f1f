-- Files as the source of a stream.
local c = require "ws.c.stream"
local check = require "ws.check"
local declare = require "ws.declare"
local files = require "ws.files"
local format = require "ws.format"
local streams = require "ws.stream"

local IDLE_S = 60

---@param paths string[]
---@param step table ws.open's options
---@return userdata
local function open(paths, step)
  local stream = c.open(paths, step)
  step.stage, step.files = "open", {}
  if c.pipe(stream) then
    step.pipe = c.pipe(stream).name
    return streams.source(stream, step, step.pipe)
  end
  local paired = c.companions(stream)
  for i, name in ipairs(paired[1] and paired or paths) do
    step.files[i] = files.identity(name)
  end
  table.sort(step.files, function(a, b)
    return a.path < b.path
  end)
  local label = #paths == 1 and paths[1] or ("%s and %s"):format(paths[1], format.count(#paths - 1, "more file"))
  return streams.source(stream, step, label)
end

streams.stage("open", function(_, step)
  local paths = {}
  if step.pipe then
    check.fail("%s: is a pipe, which cannot be opened again or shared with workers; save it to a file first", step.pipe)
  end
  for i, file in ipairs(step.files) do
    if files.identity(file.path).bytes > file.bytes then
      check.fail("%s has changed since it was opened: it has grown; try again once it is complete", file.path)
    elseif not files.is_unchanged(file) then
      check.fail("%s has changed since it was opened; open it again", file.path)
    end
    paths[i] = file.path
  end
  return open(paths, step)
end)

declare.define {
  name = "open",
  help = "Open an observation: a SIGPROC filterbank or time series, a PRESTO `.dat` or `.inf`, search-mode "
    .. "PSRFITS, or voltages as PSRDADA, GUPPI raw, VDIF or Mark 5B.",
  args = {
    {
      "path",
      "path|path[]",
      help = 'a file, a list of consecutive parts in any order, a named pipe, "-", or a PSRDADA ring as "dada:KEY"',
    },
  },
  options = {
    { "signed", "boolean", help = "whether samples are signed. Options overrule a header, or fill its gaps" },
    { "big_endian", "boolean", help = "the byte order of 16- and 32-bit intensities" },
    { "nchan", "integer", min = 1, max = 1 << 20, help = "channels; SIGPROC and Mark 5B" },
    { "tsamp_s", "number", above = 0, help = "time from one sample to the next" },
    { "fch1_mhz", "number", above = 0, help = "centre of the first stored channel" },
    { "foff_mhz", "number", help = "signed step to the next channel" },
    { "pol_type", { "AABB", "AABBCRCI", "IQUV", "AA+BB" }, help = "what the polarisation products are" },
    { "receptors", { "XY", "YX", "LR", "RL" }, help = "the feed's two polarisations, in their recorded order" },
    { "coherent_dm", "number", min = 0, help = "the DM at which channels are already dedispersed within themselves" },
    { "sideband", "string", help = "of voltages: `upper`, `lower`, or `U` or `L` for each recorded signal" },
    { "npol", "integer", min = 1, max = 2, help = "polarisations; VDIF and Mark 5B" },
    { "pol_order", { "fastest", "slowest" }, help = "how polarisation varies among the recorded signals" },
    { "freqs_mhz", "number[]", help = "each recorded signal's centre; VDIF and Mark 5B. Equal ones are polarisations" },
    { "nbits", "integer", min = 1, max = 2, help = "bits a sample; Mark 5B" },
    { "mjd", "number", above = 0, help = "the start of PSRDADA or GUPPI raw; for Mark 5B, any date within 500 days" },
    { "bit_order", { "low", "high" }, help = "the end of a byte at which 2- and 4-bit GUPPI raw samples start" },
    { "antenna", "integer", min = 1, max = 1 << 20, help = "which to read, if GUPPI raw has several" },
    { "follow", "boolean", help = "read a growing file, or a folder or pattern of consecutive ones, as a pipe" },
    { "idle_s", "number", above = 0, help = "followed data end when nothing has come for so long; 60 unless given" },
  },
  returns = "stream",
  example = 'obs = ws.open "beam.fil"',
  run = function(path, opt)
    local paths = type(path) == "string" and { path } or path
    if #paths == 0 then
      check.fail "ws.open was given an empty list of files"
    end
    if opt.foff_mhz == 0 then
      check.fail "ws.open: foff_mhz must not be 0"
    end
    if opt.idle_s and not opt.follow then
      check.fail "ws.open: idle_s goes with follow"
    end
    opt.idle_s = opt.follow and (opt.idle_s or IDLE_S) or nil
    return open(paths, opt)
  end,
}
