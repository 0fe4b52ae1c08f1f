-- Helpers for specs: `local support = require "support"`. `support.skip(reason)` ends a test as skipped.
local lfs = require "lfs"

local support = {}

support.whistler = os.getenv "WHISTLER"

local scratch = assert(os.getenv "TMPDIR", "run specs through tests/run.sh")

-- A new, empty folder. The runner removes it.
function support.tmpdir()
  local mktemp <close> = assert(io.popen "mktemp -d")
  return mktemp:read "l"
end

-- A path, not yet a file, in a new folder.
function support.tmpfile(name)
  return support.tmpdir() .. "/" .. name
end

function support.exists(path)
  return lfs.attributes(path) ~= nil
end

function support.read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read "a"
end

function support.write(path, bytes)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(bytes))
  return path
end

-- The path of a real telescope file, such as "sigproc/x.fil". Call it inside a test, which skips without it.
function support.data(name)
  local folder = os.getenv "WHISTLER_TEST_DATA"
  if not folder or folder == "" then
    support.skip "WHISTLER_TEST_DATA is not set"
  elseif not support.exists(folder .. "/" .. name) then
    support.skip(name .. " is not in WHISTLER_TEST_DATA")
  end
  return folder .. "/" .. name
end

-- Skips the running test unless the slow ones are wanted.
function support.slow()
  if os.getenv "WHISTLER_TEST_FULL" ~= "1" then
    support.skip "slow: set WHISTLER_TEST_FULL=1"
  end
end

-- What is known about the real files.
function support.truth()
  return (require("dkjson").decode(support.read(support.data "truth.json")))
end

function support.quote(word)
  return "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
end

-- A named pipe that is filled from the file.
function support.piped(path)
  local quote = support.quote
  local fifo = support.tmpfile "pipe.fil"
  local command = "mkfifo %s && { timeout 60 sh -c %s >/dev/null 2>&1 & }"
  assert(os.execute(command:format(quote(fifo), quote(("cat %s >%s"):format(quote(path), quote(fifo))))))
  return fifo
end

-- Runs a list of words as a command, and returns {status, stdout, stderr}; a signal gives status 128 + N.
-- The list may also carry `stdin` (text), `cwd` and `env` (a table of names and values).
function support.exec(command)
  local words = { "cd", support.quote(command.cwd or "."), "&& exec env" }
  for name, value in pairs(command.env or {}) do
    words[#words + 1] = support.quote(name .. "=" .. value)
  end
  for _, word in ipairs(command) do
    words[#words + 1] = support.quote(word)
  end
  local stdin, stderr = support.write(scratch .. "/stdin", command.stdin or ""), scratch .. "/stderr"
  local line = ("%s <%s 2>%s"):format(table.concat(words, " "), support.quote(stdin), support.quote(stderr))
  local process = assert(io.popen(line))
  local stdout = process:read "a"
  local _, how, code = process:close()
  return { status = how == "signal" and 128 + code or code, stdout = stdout, stderr = support.read(stderr) }
end

-- `exec` of the whistler binary: support.run{"search", path, "--max-dm", 500, cwd = folder}.
function support.run(args)
  return support.exec { support.whistler, stdin = args.stdin, cwd = args.cwd, env = args.env, table.unpack(args) }
end

-- `run` with so many KiB of address space. Call it inside a test, which skips under the sanitizers.
function support.run_capped(kibibytes, args)
  if os.getenv "WHISTLER_SANITIZED" then
    support.skip "sanitizers cannot run under ulimit -v"
  end
  local capped = ('ulimit -v %d && exec "$0" --device cpu --threads 2 "$@"'):format(kibibytes)
  return support.exec { "sh", "-c", capped, support.whistler, cwd = args.cwd, table.unpack(args) }
end

-- The rows of a CSV file without quoted fields, as tables by column name, with numbers converted.
function support.read_csv(path)
  local rows, names = {}, nil
  for line in support.read(path):gmatch "[^\r\n]+" do
    local row, column = {}, 0
    for field in (line .. ","):gmatch "(.-)," do
      column = column + 1
      row[names and names[column] or column] = names and tonumber(field) or field
    end
    rows[#rows + 1] = names and row
    names = names or row
  end
  return rows
end

-- Makes an observation with tools/simulate's options. Returns its path and its bursts, in time order.
function support.simulate(name, options)
  local path = support.tmpfile(name)
  local result = support.exec { os.getenv "WHISTLER_SIMULATE", path, table.unpack(options) }
  assert(result.status == 0, result.stderr)
  return path, not name:find "%.dada$" and support.read_csv((path:gsub("%.%w+$", ".csv"))) or nil
end

local gpu_present

-- {"cpu"} or {"cpu", "gpu"}.
function support.devices()
  if gpu_present == nil then
    gpu_present = support.run({ "--device", "gpu", "-e", "ws.device()" }).status == 0
  end
  return { "cpu", gpu_present and "gpu" or nil }
end

-- Makes "cpu" or "gpu" the device in use, or skips the running test if this machine has none.
function support.use(device)
  if device ~= "cpu" and #support.devices() == 1 then
    support.skip "no GPU"
  end
  ws.settings { device = device }
end

-- Defines tests once for each device: support.each_device(function(device, it) it("...", ...) end).
-- The `it` passed in names the device, selects it, and skips where it is absent.
function support.each_device(define)
  for _, device in ipairs { "cpu", "gpu" } do
    define(device, function(name, test)
      require("busted").it(("%s (%s)"):format(name, device), function()
        support.use(device)
        test()
      end)
    end)
  end
end

return support
