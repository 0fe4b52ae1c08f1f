-- Reads back what a report or a review holds.
local json = require "ws.packaged.dkjson"
local support = require "support"

local pages = {}

---@param path string
---@return table[] rows each with its `figure`, `fault` and whether it is `rejected`
---@return table[][] events
function pages.rows(path)
  local data, rows, events = json.decode(support.read(path):match 'id="data">(.-)</script>'), {}, {}
  for i, rejected in ipairs(data.rejected) do
    rows[i] = { rejected = rejected, figure = data.figures[i], fault = data.faults[i] }
    for _, column in ipairs(data.columns) do
      rows[i][column.name] = column.values[i]
    end
  end
  for i, places in ipairs(data.events) do
    events[i] = {}
    for j, place in ipairs(places) do
      events[i][j] = rows[place + 1]
    end
  end
  return rows, events
end

return pages
