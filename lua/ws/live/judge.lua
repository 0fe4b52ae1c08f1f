-- Judges a live search's rows as they come. Each is compared with the latest rows, as any search compares it with
-- all, and its verdict then stands. What is latest depends on the data alone, so a recording gives the same rows.
local lists = require "ws.lists"
local verdict = require "ws.search.verdict"

local judge = {}

local REMEMBERED = 300 -- rows of each kind, so that a storm of interference cannot push a source out

---@class ws.Remembered
---@field measured table the row before any verdict
---@field id string
---@field source? string the id that it was given as its source, if it was believed

---@param memory ws.Remembered[]
---@param latest ws.Remembered
local function remember(memory, latest)
  table.insert(memory, latest)
  if #memory > REMEMBERED then
    table.remove(memory, 1)
  end
end

---@param h table the header of the stream that is searched
---@param range number of the DMs searched
---@param opt {min_snr: number, min_score: number}
---@return fun(measured: table[]): table[], table[] judge gives those that are listed and those rejected, by time
function judge.new(h, range, opt)
  local believed, others = {}, {} ---@type ws.Remembered[], ws.Remembered[]
  return function(measured)
    local rows, past, taken, is_new = {}, {}, {}, {}
    for _, old in ipairs(lists.append(lists.append({}, believed), others)) do
      rows[#rows + 1] = lists.merge({}, old.measured)
      past[rows[#rows]], taken[old.id] = old, true
    end
    for _, row in ipairs(measured) do
      rows[#rows + 1] = lists.merge({}, row)
      is_new[rows[#rows]] = row
    end
    local ranked = lists.sort_by(lists.append({}, rows), "-snr", "time_s", "dm")
    local verdicts = { verdict.judge(ranked, h, range, opt) }

    -- A name that has been given stays, though a brighter row may come.
    local names = {}
    for _, row in ipairs(rows) do
      local group, id, number = row.source, row.id, 1
      if is_new[row] then
        while taken[row.id] do
          number = number + 1
          row.id = ("%s_%d"):format(id:gsub("_%d+$", ""), number)
        end
        taken[row.id], row.source = true, names[group] or row.id
        local source = row.reason == "" and row.source or nil
        remember(source and believed or others, { measured = is_new[row], id = row.id, source = source })
      end
      names[group] = names[group] or is_new[row] and row.source or past[row].source
    end
    for i, all in ipairs(verdicts) do
      verdicts[i] = {}
      for _, row in ipairs(all) do
        verdicts[i][#verdicts[i] + 1] = is_new[row] and row or nil
      end
      lists.sort_by(verdicts[i], "time_s", "dm")
    end
    return verdicts[1], verdicts[2]
  end
end

return judge
