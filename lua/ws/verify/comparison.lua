-- What `verify` and `diff` find: a verdict, and the lines that explain it.
local declare = require "ws.declare"
local format = require "ws.format"
local system = require "ws.c.system"

---@class ws.Findings
---@field title string
---@field level integer an index of VERDICTS
---@field lines string[]
---@field candidates table[] rows that were gained, lost or moved

local comparison = { IDENTICAL = 1, EQUIVALENT = 2, DIFFERENT = 3 }

local VERDICTS = { "identical", "equivalent", "different" }
local MARGIN = 20 -- columns, for an indent or the command's name before a row, and a verdict after it
local MAX_LINE_BYTES = 2000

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

---Text with a record's words in it, made unable to pass for a verdict. Rows after the first are indented, so a long
---name cannot be made to wrap into one. No character takes more columns than bytes.
---@param text string
---@return string
function comparison.harmless(text)
  text = format.printable(#text > MAX_LINE_BYTES and text:sub(1, MAX_LINE_BYTES) .. "..." or text)
  for _, verdict in ipairs(VERDICTS) do
    text = text:gsub(": *" .. verdict, ": '" .. verdict .. "'")
  end
  local room, rows = math.max(8, (system.terminal_size(1) or system.terminal_size(2) or math.huge) - MARGIN), {}
  while #text > room do
    local cut = utf8.offset(text, 0, room + 1)
    rows[#rows + 1], text = text:sub(1, cut - 1), text:sub(cut)
  end
  return table.concat(rows, "\n    ") .. (rows[1] and "\n    " or "") .. text
end

function Comparison.__tostring(self)
  local findings = findings_of[self]
  local lines = { ("%s: %s"):format(comparison.harmless(findings.title), self.verdict) }
  for i, line in ipairs(findings.lines) do
    lines[i + 1] = comparison.harmless(line)
  end
  local text, height = table.concat(lines, "\n  "), select(2, system.terminal_size(1))
  local scrolls_away = height and select(2, text:gsub("\n", "")) >= height - 2
  return scrolls_away and text .. "\n" .. lines[1] or text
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
