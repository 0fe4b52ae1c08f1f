-- What the evaluator prints, as a cell's output. Text is gathered, since Jupyter drops messages that come too fast.
local c = require "ws.c.jupyter"
local format = require "ws.format"
local system = require "ws.c.system"
local wire = require "ws.jupyter.wire"

---@class ws.Printed
---@field pipes {stdout: integer?, stderr: integer?} those that are still open
---@field publish fun(kind: string, content: table)
---@field waiting {stdout: string, stderr: string}
---@field due_s number when it may next be sent
---@field bar? string the progress line that is yet to be sent; "" to remove it
---@field bar_id? string the display that shows it in this cell
local Printed = {}
Printed.__index = Printed

local GATHER_S = 0.05
local MOST_WAITING = 1 << 20

---@param pipes {stdout: integer, stderr: integer}
---@param publish fun(kind: string, content: table)
---@return ws.Printed
function Printed.new(pipes, publish)
  local open, waiting = { stdout = pipes.stdout, stderr = pipes.stderr }, { stdout = "", stderr = "" }
  return setmetatable({ pipes = open, publish = publish, waiting = waiting, due_s = 0 }, Printed)
end

---Errors are read first and sent last, so that a warning never overtakes what was printed before it.
function Printed:read()
  for _, name in ipairs { "stderr", "stdout" } do
    local text = self.pipes[name] and c.read(self.pipes[name])
    self.pipes[name] = text and self.pipes[name]
    text = name == "stderr" and text and text:gsub("\r(%C*)\27%[K", function(line) -- as src/bind/report.c draws it
      self.bar = line
      return ""
    end) or text
    self.waiting[name] = self.waiting[name] .. (text or "")
  end
end

---@return number? seconds until there is something to send
function Printed:wait_s()
  local bytes = #self.waiting.stdout + #self.waiting.stderr
  return bytes > MOST_WAITING and 0 or (bytes > 0 or self.bar) and math.max(0, self.due_s - system.now()) or nil
end

---@param line string
---@return table
local function bar_data(line)
  local html = format.html(line):gsub("%[(#*)(%.*)%]", function(done, left)
    return ('<progress value="%d" max="%d"></progress>'):format(#done, #done + #left)
  end)
  return { ["text/plain"] = line, ["text/html"] = line ~= "" and "<pre>" .. html .. "</pre>" or nil }
end

---@param whole? boolean even the start of a character whose other bytes have not come
function Printed:send(whole)
  for _, name in ipairs { "stdout", "stderr" } do
    local text = self.waiting[name]
    local last = not whole and text:find("[\194-\244][\128-\191]*$", -3)
    local cut = last and not utf8.len(text, last) and last or #text + 1
    self.waiting[name] = text:sub(cut)
    if cut > 1 then
      self.publish("stream", { name = name, text = text:sub(1, cut - 1) })
    end
  end
  if self.bar and (self.bar_id or self.bar ~= "") then
    local kind = self.bar_id and "update_display_data" or "display_data"
    self.bar_id = self.bar_id or wire.new_id()
    local transient = { display_id = self.bar_id }
    self.publish(kind, { data = bar_data(self.bar), metadata = wire.object(), transient = transient })
    self.bar_id = self.bar ~= "" and self.bar_id or nil
  end
  self.bar, self.due_s = nil, system.now() + GATHER_S
end

return Printed
