-- Drives live searches by what they have done, and never by how long they should take.
local c_live = require "ws.c.live"
local c_stream = require "ws.c.stream"
local support = require "support"

local live = {}

local LIMIT_S = 120
local FUNCTIONS = [[
until_rows() { until [ "$(cat $2 2>/dev/null | wc -l)" -gt $1 ]; do sleep 0.05; done; }
until_says() { until grep -qs "$1" $2; do sleep 0.05; done; }
promptly() { t=$(date +%s%3N); eval "$1"; [ $(($(date +%s%3N) - t)) -lt 900 ] || { echo >late; kill $!; exit; }; }
]]

--- Runs a line of bash in a new folder, with whistler as $0. `until_rows N FILE` and `until_says TEXT FILE` wait.
--- `promptly COMMANDS` is for a recorder that has a second to finish a file: if it is late, the line is run again.
function live.shell(line, env)
  for _ = 1, 20 do
    local folder = support.tmpdir() .. "/"
    local result = support.exec {
      "timeout", "-s", "KILL", LIMIT_S, "bash", "-c", FUNCTIONS .. line, support.whistler, cwd = folder, env = env,
    }
    assert(result.status ~= 137, "it never ended: " .. result.stderr)
    if not support.exists(folder .. "late") then
      return result, folder
    end
  end
  error "the recorder was always late"
end

function live.rows_of(text)
  return support.read_csv(support.write(support.tmpfile "rows.csv", text))
end

function live.each(trials, options)
  local rows = {}
  for row in trials:each_pulse(options) do
    rows[#rows + 1] = row
  end
  return rows
end

--- Searches a file through a pipe, with its first `waiting` bytes there before the first window, and the rest only
--- once some have been skipped. Returns the candidates.
function live.behind(path, waiting, make_trials, options)
  local fifo, go = support.tmpfile "pipe", support.tmpfile "go"
  local writer = "{ head -c $N $F; until [ -e $GO ]; do sleep 0.05; done; tail -c +$((N + 1)) $F; } >$P"
  local start = ("mkfifo $P && { timeout -s KILL %d sh -c '%s' >/dev/null 2>&1 & }"):format(LIMIT_S, writer)
  assert(support.exec({ "sh", "-c", start, env = { F = path, N = waiting, P = fifo, GO = go } }).status == 0)
  local obs, found = ws.open(fifo), nil
  local start_search, until_s = require("ws.live").start, ws.now_s() + LIMIT_S
  local given = require("ws.check").options("each_pulse", require("ws.live").OPTIONS, options)
  local running <close> = start_search(make_trials(obs), given, true)
  while c_stream.pipe(obs).bytes < waiting do
    assert(ws.now_s() < until_s, "the data never came")
    c_live.sleep(0.01)
  end
  require("ws.warnings").catch(function()
    repeat
      running:step()
      local _ = running.skipped[1] and support.write(go, "")
    until running.finished
    found = running:result()
  end)
  return found
end

return live
