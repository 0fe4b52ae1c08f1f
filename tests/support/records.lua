-- Helpers for the specs of run records.
local json = require "dkjson"
local support = require "support"

local records = {}

-- A short observation with one burst. The same options give the same bytes on any machine.
records.SKY = { "--preset", "small", "--nsamples", 4096, "--seed", 8, "--burst", 1, 100, 4, 30 }

local sky

-- A new folder that holds sky.fil.
function records.folder()
  sky = sky or support.read((support.simulate("sky.fil", records.SKY)))
  local folder = support.tmpdir()
  support.write(folder .. "/sky.fil", sky)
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
