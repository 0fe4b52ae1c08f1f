-- Runs the command line and returns the exit status.
local guard = require "ws.c.guard"

ws = require "ws"
require "ws.settings"

---@param argv string[]
---@return integer
return function(argv)
  local ok, failure = guard.call(function()
    if argv[1] == "-e" then
      return assert(load(argv[2], "=-e", "t"))()
    end
    arg = table.move(argv, 0, #argv, -1, {})
    assert(loadfile(argv[1], "t"))(table.unpack(arg))
  end)
  if not ok then
    local frame = failure[1]
    io.stderr:write(frame and ("%s:%d: "):format(frame.file, frame.line) or "", tostring(failure.value), "\n")
  end
  return ok and 0 or 1
end
