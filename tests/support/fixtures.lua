-- Writes small observations without any of whistler's code: `local fixtures = require "support.fixtures"`.
--
-- fixtures.observation() returns the path of an 8-bit filterbank: 256 channels from 1500 MHz down in steps of
-- 1 MHz, 20,000 samples of 1 ms, Gaussian noise, and fixtures.BURST. A table of options changes that.
-- In all of them t counts samples from 0, and c counts channels from 1 at the HIGHEST frequency, so a file
-- holds the same sky whatever its band order, depth, format or parts.
--
--   format         "fil", "tim" or "fits"            path       where to write, rather than a new folder
--   nchan, nsamp, tsamp_s, top_mhz, width_mhz        ascending  store the lowest channel first
--   nbits, signed, npol                              mjd, start_s   the start: a day and seconds into it
--   mean, sigma    of the noise: 64 and 8 from 8 bits up, or what suits fewer. sigma = 0 leaves only the bursts.
--   seed           chooses the noise                 round      round floats too, to compare them with integers
--   bursts         a list, possibly empty, of {time_s, dm, width_s, snr}, each defaulting to BURST's.
--                  time_s is the centre at the highest channel, sample t being centred on (t + 0.5) * tsamp_s;
--                  width_s is a Gaussian's FWHM; snr is the ideal matched filter's over the whole sweep (against
--                  sigma 1 if sigma is 0). from_mhz and to_mhz narrow it; `product` (1) says where it goes.
--   edit           function(t, spectrum, product): changes spectrum[c] after noise and bursts. Costs about 1 s.
--   value          function(t, c, product): gives every sample, in place of noise and bursts
--   parts          a list of lengths in samples; the result is then a list of paths
--   header         keys to change, in the format's own names; false leaves one out
--   byte_order     "<" or ">", in place of the format's own
--   freqs_mhz      a list in stored order, for an uneven band
-- For PSRFITS, where rows count from 0 through all the parts:
--   nsblk          spectra a row (500)               dropped    a set of rows to leave out: {[3] = true}
--   scale, offset  function(row, c, product)         weight     function(row, c)
--   offs_sub       function(row), in seconds         forms      a column's TFORM letter, or false for no column
--   retune         function(row, freq_mhz): what DAT_FREQ holds in its place
--   shared_scales  store one scale and offset a channel, for all products
--
-- Noise is cached, so only the first file with a given seed, depth and shape takes about half a second.
local fits = require "support.fixtures_fits"
local support = require "support"

local fixtures = {}

fixtures.BURST = { time_s = 5, dm = 300, width_s = 0.004, snr = 20 }

local DEFAULTS = {
  format = "fil",
  nchan = 256,
  nsamp = 20000,
  tsamp_s = 0.001,
  top_mhz = 1500,
  width_mhz = 1,
  nbits = 8,
  npol = 1,
  mjd = 60000,
  start_s = 21600,
  seed = 1,
  nsblk = 500,
  bursts = { fixtures.BURST },
  header = {},
  dropped = {},
  forms = {},
}

local SIGMA_LEVELS = { [1] = 1, [2] = 1, [4] = 2.5 }

-- A copy of the first table with the second's fields on top.
function fixtures.with(base, changes)
  local merged = {}
  for _, source in ipairs { base, changes } do
    for key, value in pairs(source) do
      merged[key] = value
    end
  end
  return merged
end

-- Seconds by which a frequency lags the reference one.
function fixtures.delay_s(dm, freq_mhz, ref_mhz)
  return dm / 2.41e-4 * (freq_mhz ^ -2 - ref_mhz ^ -2)
end

local function complete(options)
  local opt = fixtures.with(DEFAULTS, options or {})
  opt.mean = opt.mean or opt.nbits < 8 and (2 ^ opt.nbits - 1) / 2 or 64
  opt.sigma = opt.sigma or SIGMA_LEVELS[opt.nbits] or 8
  opt.step_mhz = opt.ascending and opt.width_mhz or -opt.width_mhz
  opt.first_mhz = opt.ascending and opt.top_mhz - (opt.nchan - 1) * opt.width_mhz or opt.top_mhz
  opt.is_signed = opt.signed or opt.format == "fits" and opt.nbits == 16
  return opt
end

-- 65,536 normal deviates, in pairs of opposite sign.
local normal = {}
for i = 1, 32768 do
  normal[i] = math.sqrt(-2 * math.log((i - 0.5) / 32768)) * math.cos(2 * math.pi * (i * 0.6180339887498949 % 1))
  normal[i + 32768] = -normal[i]
end

local function scramble(x)
  x = (x ~ x >> 30) * 0xbf58476d1ce4e5b9
  x = (x ~ x >> 27) * 0x94d049bb133111eb
  return x ~ x >> 31
end

local function fill_with_noise(spectrum, opt, t, product)
  local state, mean, sigma, deviates = scramble(scramble(opt.seed) + t * 4 + product), opt.mean, opt.sigma, normal
  for c = 1, opt.nchan do
    state = state * 6364136223846793005 + 1442695040888963407
    spectrum[c] = mean + sigma * deviates[(state >> 48) + 1]
  end
end

-- The Gaussian's mean over sample t, from eight points.
local function pulse_at(t, centre, sigma)
  local sum = 0
  for i = 0.5, 8 do
    sum = sum + math.exp(-0.5 * ((t + i / 8 - centre) / sigma) ^ 2)
  end
  return sum / 8
end

-- Adds to signal[t * 4 + product][c].
local function add_burst(signal, opt, burst)
  local sigma, cells, power = burst.width_s / opt.tsamp_s / math.sqrt(8 * math.log(2)), {}, 0
  for c = 1, opt.nchan do
    local freq = opt.top_mhz - (c - 1) * opt.width_mhz
    if freq >= (burst.from_mhz or 0) and freq <= (burst.to_mhz or math.huge) then
      local centre = (burst.time_s + fixtures.delay_s(burst.dm, freq, opt.top_mhz)) / opt.tsamp_s
      for t = math.floor(centre - 5 * sigma), math.floor(centre + 5 * sigma) do
        local height = pulse_at(t, centre, sigma)
        cells[#cells + 1], power = { t * 4 + (burst.product or 1), c, height }, power + height ^ 2
      end
    end
  end
  local amplitude = burst.snr * (opt.sigma > 0 and opt.sigma or 1) / math.sqrt(power)
  for _, cell in ipairs(cells) do
    local key, c, height = table.unpack(cell)
    signal[key] = signal[key] or {}
    signal[key][c] = (signal[key][c] or 0) + amplitude * height
  end
end

local function to_stored(spectrum, opt)
  local nchan, low, high = opt.nchan, 0, (1 << opt.nbits) - 1
  if opt.is_signed then
    low, high = -(high + 1) // 2, high // 2
  end
  for c = 1, (opt.nbits < 32 or opt.round) and nchan or 0 do
    local code = (spectrum[c] + 0.5) // 1
    spectrum[c] = opt.nbits == 32 and code or (code < low and low or code > high and high or code) // 1 & high - low
  end
  for c = 1, opt.ascending and nchan // 2 or 0 do
    spectrum[c], spectrum[nchan + 1 - c] = spectrum[nchan + 1 - c], spectrum[c]
  end
end

-- A string for one product, with a byte to each sample of 8 bits or fewer.
local function encode(spectrum, opt)
  to_stored(spectrum, opt)
  if opt.nbits <= 8 then
    return string.char(table.unpack(spectrum, 1, opt.nchan))
  end
  local order = opt.byte_order or opt.format == "fits" and ">" or "<"
  local layout = order .. (opt.nbits == 16 and "H" or "f"):rep(opt.nchan)
  return layout:pack(table.unpack(spectrum, 1, opt.nchan))
end

local function pack_bits(codes, opt)
  if opt.nbits >= 8 then
    return codes
  end
  local per_byte = 8 // opt.nbits
  local packed = setmetatable({}, {
    __index = function(known, group)
      local byte = 0
      for i = 1, per_byte do
        byte = byte | group:byte(i) << (opt.format == "fits" and per_byte - i or i - 1) * opt.nbits
      end
      known[group] = string.char(byte)
      return known[group]
    end,
  })
  return ((codes .. ("\0"):rep(- #codes % per_byte)):gsub(("."):rep(per_byte), packed))
end

local caches = {}

local function noise_cache(opt)
  local key = {}
  for name in ("seed nchan nbits mean sigma ascending is_signed round format byte_order"):gmatch "%S+" do
    key[#key + 1] = tostring(opt[name] or false)
  end
  key = table.concat(key, " ")
  caches[key] = caches[key] or {}
  return caches[key]
end

-- Returns a function that gives the bytes of `count` spectra from `first`.
local function sampler(opt)
  local signal, spectrum, cache = {}, {}, noise_cache(opt)
  for _, burst in ipairs(opt.value and {} or opt.bursts) do
    add_burst(signal, opt, fixtures.with(fixtures.BURST, burst))
  end
  local function compute(t, product)
    if opt.value then
      for c = 1, opt.nchan do
        spectrum[c] = opt.value(t, c, product)
      end
    else
      fill_with_noise(spectrum, opt, t, product)
    end
    for c, height in pairs(signal[t * 4 + product] or {}) do
      spectrum[c] = spectrum[c] + height
    end
    if opt.edit then
      opt.edit(t, spectrum, product)
    end
    return encode(spectrum, opt)
  end
  return function(first, count)
    local pieces = {}
    for t = first, first + count - 1 do
      for product = 1, opt.npol do
        local key = t * 4 + product
        local kept = (opt.value or opt.edit or signal[key]) and {} or cache
        kept[key] = kept[key] or compute(t, product)
        pieces[#pieces + 1] = kept[key]
      end
    end
    return pack_bits(table.concat(pieces), opt)
  end
end

local SIGPROC_TYPES = { signed = "b", source_name = "s4", rawdatafile = "s4" }
for name in ("telescope_id machine_id data_type barycentric nbits nchans nifs ibeam nsamples"):gmatch "%S+" do
  SIGPROC_TYPES[name] = "i4"
end

local function sigproc_file(opt, first, count, spectra)
  local keys = fixtures.with({
    source_name = "fixture",
    telescope_id = 4,
    data_type = opt.format == "tim" and 2 or 1,
    nchans = opt.nchan,
    nifs = opt.npol,
    nbits = opt.nbits,
    signed = opt.signed and -1,
    fch1 = not opt.freqs_mhz and opt.first_mhz,
    foff = not opt.freqs_mhz and opt.step_mhz,
    tsamp = opt.tsamp_s,
    tstart = opt.mjd + (opt.start_s + first * opt.tsamp_s) / 86400,
  }, opt.header)
  local fields = {}
  for name, value in pairs(keys) do
    fields[#fields + 1] = value and ("<s4" .. (SIGPROC_TYPES[name] or "d")):pack(name, value) or nil
  end
  table.sort(fields)
  if opt.freqs_mhz then
    fields[#fields + 1] = ("<s4"):pack "FREQUENCY_START"
    for _, freq in ipairs(opt.freqs_mhz) do
      fields[#fields + 1] = ("<s4d"):pack("fchannel", freq)
    end
    fields[#fields + 1] = ("<s4"):pack "FREQUENCY_END"
  end
  return ("<s4"):pack "HEADER_START" .. table.concat(fields) .. ("<s4"):pack "HEADER_END" .. spectra(first, count)
end

function fixtures.observation(options)
  local opt = complete(options)
  local path, paths = opt.path or support.tmpfile("b." .. opt.format), {}
  local contents, spectra, first = opt.format == "fits" and fits or sigproc_file, sampler(opt), 0
  for i, count in ipairs(opt.parts or { opt.nsamp }) do
    local name = opt.parts and path:gsub("%.%w+$", ("_%04d%%0"):format(i)) or path
    paths[i], first = support.write(name, contents(opt, first, count, spectra)), first + count
  end
  return opt.parts and paths or paths[1]
end

return fixtures
