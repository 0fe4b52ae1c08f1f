-- A group's periodicity search as tasks, one for each segment of time. It is a ws.Splittable.
local check = require "ws.check"
local declare = require "ws.declare"
local lists = require "ws.lists"
local segments = require "ws.periodic.segments"
local streams = require "ws.stream"
local tables = require "ws.table"
local warnings = require "ws.warnings"

local periodic = {}

---@param stream userdata
---@param given? table
---@return table without defaults, since the search minds which were given
function periodic.options(stream, given)
  streams.need_intensities(stream)
  check.options("stream:periodic", declare.find("stream:periodic").options, given)
  return given or {}
end

---@param length_s number a group's
---@param segment_s? number
---@return integer
function periodic.segments(length_s, segment_s)
  return segment_s and math.max(1, math.floor(length_s / segment_s + 0.5)) or 1
end

---Folds are large, so only rows go back.
---@param stream any
---@param opt table
---@param index integer
---@param count integer
---@return table
function periodic.search(stream, opt, index, count)
  local segment, from_s = segments.part(stream, index, count)
  local found, caught = warnings.catch(segment.periodic, segment, opt)
  local part = { coverage = found.coverage, warnings = caught }
  for name, rows in pairs { listed = found, rejected = found.rejected } do
    local added = found.options.segments > 1 and {} or { from_s = part.coverage.from_s, to_s = part.coverage.to_s }
    added.id = count > 1 and lists.map(rows.id, function(id) return ("%s_t%.0f"):format(id, from_s) end) or nil
    part[name] = tables.concatenate { rows:with(added) }
  end
  return part
end

---@param parts table[]
---@return table
function periodic.join(_, _, parts)
  local function all(name)
    return tables.concatenate(lists.map(parts, name)):sort("snr", { descending = true })
  end
  local found, coverage = all "listed", lists.copy(parts[1].coverage)
  coverage.to_s, coverage.masked_share = parts[#parts].coverage.to_s, 0
  for _, part in ipairs(parts) do
    coverage.masked_share = coverage.masked_share + part.coverage.masked_share / #parts
    warnings.give_once(part.warnings)
  end
  tables.state(found).extra = { rejected = all "rejected", coverage = coverage }
  return found
end

return periodic
