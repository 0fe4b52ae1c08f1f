-- Which of a search's rows are believed. Each comes with the score of its own tests (src/single_pulse/judge.c);
-- this adds the user's thresholds, so a new one needs no new search.
local ids = require "ws.search.ids"
local lists = require "ws.lists"

local verdict = {}

verdict.BELIEVED = 0.5 -- the least score of a row that fails no test
verdict.FAINT = "too faint for the shapes tried or the noise's skew"

local USUAL_MIN_SNR = 7
local SIGNIFICANCE_SHARE = 0.97 -- of min_snr; a plain burst just above that loses this much to the noise's skew

---A score as judge.c makes one from its lowest margin. Rounding cannot take it across a half.
---@param margin number
---@return number
local function score_of(margin)
  local score = tonumber(("%.6g"):format(1 / (1 + math.exp(-margin)))) + 0.0
  return margin < 0 and math.min(score, 0.499999) or score
end

---@param row table
---@param margin number below 0
---@param reason string
local function reject(row, margin, reason)
  if row.reason == "" then
    row.score, row.reason = score_of(margin), reason
  end
end

---Changes the rows, and sorts those of at least `min_snr` into two lists.
---@param rows table[] all that were measured, by falling S/N
---@param h table the header of the stream that was searched
---@param opt {min_snr: number, min_score: number}
---@return table[] listed
---@return table[] rejected
function verdict.judge(rows, h, opt)
  ids.assign(rows, h)
  local least = SIGNIFICANCE_SHARE * math.min(opt.min_snr, USUAL_MIN_SNR)
  local listed, rejected = {}, {}
  for i = 1, lists.count_leading(rows, function(row) return row.snr >= opt.min_snr end) do
    local row = rows[i]
    if row.significance < least then
      reject(row, 1.5 * (row.significance - least), verdict.FAINT)
    end
    if row.score < opt.min_score then
      rejected[#rejected + 1], row.reason = row, row.reason ~= "" and row.reason or "its score is under min_score"
    else
      listed[#listed + 1] = row
    end
  end
  return listed, rejected
end

---Such as "5 rejected: not dispersed (3), narrow-band (2)". A reason's first words are its kind.
---@param reasons string[]
---@return string?
function verdict.counts_text(reasons)
  local kinds = {}
  for i, same in ipairs(lists.group(lists.map(reasons, string.match, "^[^:]*"), tostring)) do
    kinds[i] = { name = same[1], count = #same }
  end
  local parts = lists.map(lists.sort_by(kinds, "-count", "name"), function(kind)
    return ("%s (%d)"):format(kind.name, kind.count)
  end)
  return parts[1] and ("%d rejected: %s"):format(#reasons, table.concat(parts, ", "))
end

return verdict
