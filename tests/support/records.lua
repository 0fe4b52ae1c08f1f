-- Helpers for the specs of run records.
local json = require "dkjson"
local support = require "support"

local records = {}

-- A short observation with one burst.
records.SKY = { "--preset", "small", "--nsamples", 4096, "--seed", 8, "--burst", 1, 100, 4, 30 }

local sky

-- A new folder that holds sky.fil.
function records.folder()
  sky = sky or support.read((support.simulate("sky.fil", records.SKY)))
  local folder = support.tmpdir()
  support.write(folder .. "/sky.fil", sky)
  return folder
end

-- The input of the records in tests/data, in a new folder. It depends on no library or tool, and must never change.
function records.kept_input()
  local parts = { string.pack("<s4s4s4", "HEADER_START", "source_name", "kept") }
  for _, key in ipairs { { "data_type", 1 }, { "nchans", 64 }, { "nbits", 8 }, { "nifs", 1 } } do
    parts[#parts + 1] = string.pack("<s4i4", key[1], key[2])
  end
  for _, key in ipairs { { "fch1", 1500 }, { "foff", -4 }, { "tsamp", 0.001 }, { "tstart", 60000 } } do
    parts[#parts + 1] = string.pack("<s4d", key[1], key[2])
  end
  parts[#parts + 1] = string.pack("<s4", "HEADER_END")
  local state = 1
  for t = 0, 4095 do
    local spectrum = {}
    for c = 1, 64 do
      state = state * 6364136223846793005 + 1442695040888963407
      local mhz = 1504 - 4 * c
      local arrival = 2000 + 414937759 // (mhz * mhz) - 184 -- DM 100
      local noise = (state >> 59) + (state >> 54 & 31) + (state >> 49 & 31) + (state >> 44 & 31)
      spectrum[c] = noise + math.max(0, 40 - 8 * math.abs(t - arrival))
    end
    parts[#parts + 1] = string.char(table.unpack(spectrum))
  end
  local folder = support.tmpdir()
  support.write(folder .. "/kept.fil", table.concat(parts))
  return folder
end

-- Runs whistler in a folder and expects a status, 0 unless `status` is among the words. Gives all that it printed.
function records.run(folder, words)
  local result = support.run { cwd = folder, stdin = words.stdin, env = words.env, "--quiet", table.unpack(words) }
  local printed = result.stdout .. result.stderr
  assert(result.status == (words.status or 0), ("status %d:\n%s"):format(result.status, printed))
  return printed
end

function records.read(path)
  return (assert(json.decode(support.read(path))))
end

-- Changes a record as its author could have. Only whole numbers and strings are sure to survive.
function records.edit(path, change)
  local record = records.read(path)
  change(record)
  support.write(path, json.encode(record))
end

function records.flip_byte(path, offset)
  local bytes = support.read(path)
  support.write(path, bytes:sub(1, offset) .. string.char(bytes:byte(offset + 1) ~ 1) .. bytes:sub(offset + 2))
end

function records.says(text, pattern)
  assert(text:find(pattern), ("expected %q in:\n%s"):format(pattern, text))
end

return records
