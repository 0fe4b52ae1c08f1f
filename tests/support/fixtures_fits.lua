-- The PSRFITS half of fixtures.lua. A last row that is not full is padded with zeros and declared in NSTOT.
local BLOCK = 2880
local POL_TYPES = { "AA+BB", "AABB", "AABB", "AABBCRCI" }
local PACK_LETTERS = { E = "f", D = "d" }

local function card(key, value)
  if type(value) == "string" then
    return ("%-8s= '%-8s'"):format(key, value)
  end
  return ("%-8s= %20s"):format(key, value == true and "T" or ("%.17G"):format(value))
end

-- `keys` alternates names and values. `changes` overrules them, and false leaves a key out.
local function header(keys, changes)
  local cards = {}
  for i = 1, #keys, 2 do
    local key, value = keys[i], keys[i + 1]
    if changes[key] ~= nil then
      value = changes[key]
    end
    cards[#cards + 1] = value and ("%-80s"):format(card(key, value)) or nil
  end
  local text = table.concat(cards) .. ("%-80s"):format "END"
  return text .. (" "):rep(- #text % BLOCK)
end

local function constant(value)
  return function()
    return value
  end
end

-- Each is {name, TFORM letter, count, function(row, index from 0)}.
local function number_columns(opt)
  local row_s, nscales = opt.nsblk * opt.tsamp_s, opt.nchan * (opt.shared_scales and 1 or opt.npol)
  local function by_channel(value_at)
    return function(row, i)
      return value_at(row, opt.ascending and opt.nchan - i % opt.nchan or i % opt.nchan + 1, i // opt.nchan + 1)
    end
  end
  local function centre_s(row)
    return (row + 0.5) * row_s
  end
  local function freq_mhz(row, i)
    local freq = opt.freqs_mhz and opt.freqs_mhz[i + 1] or opt.first_mhz + i * opt.step_mhz
    return opt.retune and opt.retune(row, freq) or freq
  end
  local columns = {}
  for _, column in ipairs {
    { "TSUBINT", "D", 1, constant(row_s) },
    { "OFFS_SUB", "D", 1, opt.offs_sub or centre_s },
    { "DAT_FREQ", "E", opt.nchan, freq_mhz },
    { "DAT_WTS", "E", opt.nchan, by_channel(opt.weight or constant(1)) },
    { "DAT_OFFS", "E", nscales, by_channel(opt.offset or constant(0)) },
    { "DAT_SCL", "E", nscales, by_channel(opt.scale or constant(1)) },
  } do
    column[2] = opt.forms[column[1]] or column[2]
    columns[#columns + 1] = opt.forms[column[1]] ~= false and column or nil
  end
  return columns
end

local function number_cells(columns, row)
  local cells = {}
  for _, column in ipairs(columns) do
    local layout = ">" .. PACK_LETTERS[column[2]]
    for i = 0, column[3] - 1 do
      cells[#cells + 1] = layout:pack(column[4](row, i))
    end
  end
  return table.concat(cells)
end

return function(opt, first, count, spectra)
  local columns, rows, stored = number_columns(opt), {}, 0
  local data_bits = opt.nsblk * opt.npol * opt.nchan * opt.nbits
  for t = first, first + count - 1, opt.nsblk do
    if not opt.dropped[t // opt.nsblk] then
      local length = math.min(opt.nsblk, first + count - t)
      local data = spectra(t, length)
      rows[#rows + 1] = number_cells(columns, t // opt.nsblk) .. data .. ("\0"):rep((data_bits + 7) // 8 - #data)
      stored = stored + length
    end
  end
  local letter = opt.forms.DATA or opt.nbits == 32 and "E" or opt.nbits == 16 and "I" or "B"
  local item_bits = ({ X = 1, B = 8, I = 16, E = 32 })[letter]
  columns[#columns + 1] = { "DATA", letter, (data_bits + item_bits - 1) // item_bits }
  -- stylua: ignore
  local primary = {
    "SIMPLE", true, "BITPIX", 8, "NAXIS", 0, "EXTEND", true, "FITSTYPE", "PSRFITS", "OBS_MODE", "SEARCH",
    "TELESCOP", "Parkes", "BACKEND", "fixture", "SRC_NAME", "fixture", "RA", "05:34:31.9", "DEC", "-00:30:00",
    "IBEAM", "*", "OBSFREQ", opt.top_mhz - (opt.nchan - 1) / 2 * opt.width_mhz, "OBSBW", opt.nchan * opt.step_mhz,
    "CHAN_DM", "*", "STT_IMJD", opt.mjd, "STT_SMJD", opt.start_s // 1, "STT_OFFS", opt.start_s % 1,
    "BE_DELAY", "*", "FD_POLN", false, "FD_HAND", false, "BE_PHASE", false, "BE_DCC", false,
    "FD_SANG", false, "FD_XYPH", false, "FA_REQ", false,
  }
  -- stylua: ignore
  local subint = {
    "XTENSION", "BINTABLE", "BITPIX", 8, "NAXIS", 2, "NAXIS1", #rows[1], "NAXIS2", #rows, "PCOUNT", 0, "GCOUNT", 1,
    "TFIELDS", #columns, "EXTNAME", "SUBINT", "NCHAN", opt.nchan, "NPOL", opt.npol, "POL_TYPE", POL_TYPES[opt.npol],
    "NBITS", opt.nbits, "NSBLK", opt.nsblk, "TBIN", opt.tsamp_s, "CHAN_BW", opt.step_mhz, "ZERO_OFF", "*",
    "SIGNINT", opt.signed and 1 or 0, "NSUBOFFS", first // opt.nsblk, "NSTOT", stored % opt.nsblk > 0 and stored or "*",
    "TZERO" .. #columns, false,
  }
  for i, column in ipairs(columns) do
    table.move({ "TTYPE" .. i, column[1], "TFORM" .. i, column[3] .. column[2] }, 1, 4, #subint + 1, subint)
  end
  local body = table.concat(rows)
  return header(primary, opt.header) .. header(subint, opt.header) .. body .. ("\0"):rep(- #body % BLOCK)
end
