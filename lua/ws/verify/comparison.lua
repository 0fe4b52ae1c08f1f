-- What `verify` and `diff` find: a verdict, and the lines that explain it.
local declare = require "ws.declare"
local format = require "ws.format"

---@class ws.Findings
---@field title string
---@field level integer an index of VERDICTS
---@field lines string[]
---@field candidates table[] rows that were gained, lost or moved

local comparison = { IDENTICAL = 1, EQUIVALENT = 2, DIFFERENT = 3 }

local VERDICTS = { "identical", "equivalent", "different" }

local findings_of = setmetatable({}, { __mode = "k" }) ---@type table<table, ws.Findings>

local Comparison = declare.class {
  name = "comparison",
  help = "What `ws.verify` or `ws.diff` found. It prints as a report.",
  fields = {
    {
      "verdict",
      "string",
      help = "`identical`, `equivalent` or `different`",
      get = function(self)
        return VERDICTS[findings_of[self].level]
      end,
    },
    {
      "candidates",
      "table",
      help = "every candidate that changed, with its `output` file and its `change`: `gained`, `lost` or `moved`",
      get = function(self)
        return require("ws.table").from_rows(findings_of[self].candidates, { "output", "change" })
      end,
    },
  },
}

function Comparison.__tostring(self)
  local findings = findings_of[self]
  local lines = { format.printable(("%s: %s"):format(findings.title, self.verdict)) }
  for i, line in ipairs(findings.lines) do
    lines[i + 1] = format.printable(line)
  end
  return table.concat(lines, "\n  ")
end

---@param title string
---@return ws.Findings
function comparison.start(title)
  return { title = title, level = comparison.IDENTICAL, lines = {}, candidates = {} }
end

---Adds a line, and lowers the verdict to `level` if it was better.
---@param findings ws.Findings
---@param level integer
---@param line string
---@param ... any for the line's format
function comparison.add(findings, level, line, ...)
  findings.level = math.max(findings.level, level)
  table.insert(findings.lines, line:format(...))
end

---A line that leaves the verdict as it is.
---@param findings ws.Findings
---@param line string
---@param ... any
function comparison.note(findings, line, ...)
  comparison.add(findings, comparison.IDENTICAL, line, ...)
end

---@param findings ws.Findings
---@return table
function comparison.finish(findings)
  local result = setmetatable({}, Comparison)
  findings_of[result] = findings
  return result
end

return comparison
