-- The `ws` table. Its functions come from the modules below, loaded in turn until a wanted name appears.
local declare = require "ws.declare"

return declare.library {
  "ws.settings",
  "ws.stream",
  "ws.stream.mask",
  "ws.search.clean",
  "ws.search.plan",
  "ws.search.pulses",
  "ws.table",
  "ws.table.query",
  "ws.load",
  "ws.search.coincide",
  "ws.params",
  "ws.script",
  "ws.show",
  "ws.help",
  "ws.shell.history",
  "ws.array",
  "ws.array.math",
  "ws.array.make",
  "ws.array.fft",
  "ws.summary",
  "ws.plot",
  "ws.burst",
  "ws.report",
}
