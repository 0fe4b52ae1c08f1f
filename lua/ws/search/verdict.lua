-- Which of a search's rows are believed. Each comes with the score of its own tests (src/single_pulse/judge.c);
-- this adds what the whole observation knows, and then the user's thresholds, so a new one needs no new search.
local carriers = require "ws.search.carriers"
local dispersion = require "ws.dispersion"
local ids = require "ws.search.ids"
local lists = require "ws.lists"
local sources = require "ws.search.sources"
local trains = require "ws.search.trains"
local transmitters = require "ws.search.transmitters"

local verdict = {}

verdict.BELIEVED = 0.5 -- the least score of a row that fails no test

local FAINT = "too faint: the shapes tried, or the noise's skew, may explain it"
local CARRIER = "a swept carrier: it continues a straight line"
local TRANSMITTER = "a transmitter: its band and width recur at other DMs"

local USUAL_MIN_SNR = 7
local SIGNIFICANCE_SHARE = 0.97 -- of min_snr; a plain burst just above that loses this much to the noise's skew
local FIRM = SIGNIFICANCE_SHARE * USUAL_MIN_SNR -- of a row that bears on others, whatever min_snr is
local SEVERAL = 3 -- rows of a source that vouches for another
local UNLIKELY = 0.1 -- the most of the DM range in which that row would have matched

---A score as judge.c makes one from its lowest margin. Rounding cannot take it across a half.
---@param margin number
---@return number
local function score_of(margin)
  local score = tonumber(("%.6g"):format(1 / (1 + math.exp(-margin)))) + 0.0
  return margin < 0 and math.min(score, 0.499999) or score
end

---Whether the worst test that it failed is one that a real burst can fail, however well it sweeps.
---@param row table
---@return boolean
local function is_redeemable(row)
  return (row.reason:find "^narrow%-band" or row.reason:find "^a step or drift") ~= nil
end

---Whether its DM was measured, and could not be told from 0. A blanked row has no error.
---@param row table
---@return boolean
local function is_doubted(row)
  return row.dm_error > 0 and row.significance >= FIRM and row.reason:find "^not dispersed" ~= nil
end

---@param row table
local function believe(row)
  row.score, row.reason = score_of(math.min(1, 1.5 * (row.significance - 6.5))), ""
end

---When it would have reached the reference frequency at another DM.
---@param row table
---@param dm number
---@return number
local function arrival_s(row, dm)
  return row.time_s + (row.dm - dm) * dispersion.sweep_s((row.freq_lo_mhz + row.freq_hi_mhz) / 2, row.ref_freq_mhz)
end

---Believes doubted rows as a source's, but not a second scintle of a pulse that it has.
---@param source ws.Source
---@param doubted table[] of like width, by falling S/N
local function admit(source, doubted)
  local cell_s, arrivals = doubted[1] and sources.median(doubted, "width_s"), {}
  local function note(row)
    local time_s = arrival_s(row, source.dm)
    arrivals[time_s // cell_s] = time_s
  end
  for _, row in ipairs(cell_s and source.rows or {}) do
    note(row)
  end
  for _, row in ipairs(doubted) do
    local time_s, is_new = arrival_s(row, source.dm), true
    for cell = time_s // cell_s - 1, time_s // cell_s + 1 do
      is_new = is_new and math.abs((arrivals[cell] or math.huge) - time_s) > cell_s
    end
    if is_new then
      believe(row)
      note(row)
      table.insert(source.rows, row)
    end
  end
end

---Believes the rows of each train, and makes them a source or adds them to the one at their DM.
---@param found ws.Train[]
---@param repeating ws.Source[]
local function believe_trains(found, repeating)
  for _, train in ipairs(found) do
    local source = lists.find(repeating, function(other)
      return sources.agrees(train, other.dm) or math.abs(train.dm - other.dm) <= other.reach
    end)
    if not source then
      source = { dm = train.dm, reach = sources.reach(train.rows[1]), rows = {}, windows = {} }
      table.insert(repeating, source)
    end
    local doubted = {}
    for _, row in ipairs(train.rows) do
      table.insert(row.reason == "" and source.rows or doubted, row)
    end
    source.rows = lists.distinct(source.rows)
    admit(source, doubted)
  end
  lists.sort_by(repeating, "dm")
end

---@param rows table[]
---@param repeating ws.Source[]
---@param found ws.Train[]
---@param h table
local function reject_transmitters(rows, repeating, found, h)
  local spared, suspects = {}, {}
  for _, train in ipairs(found) do
    for _, row in ipairs(train.rows) do
      spared[row] = true
    end
  end
  for _, source in ipairs(repeating) do
    for _, row in ipairs(sources.is_well_measured(source.dm, source.reach) and source.rows or {}) do
      spared[row] = true
    end
  end
  for _, row in ipairs(rows) do
    suspects[#suspects + 1] = not spared[row] and row or nil
  end
  for _, row in ipairs(transmitters.find(suspects, h, FIRM)) do
    if row.reason == "" or is_redeemable(row) then
      row.score, row.reason = math.min(row.score, score_of(-2)), TRANSMITTER
    end
  end
end

---Believes the rows that could not tell their DM from 0, if they have the DM and the width of a source.
---@param rows table[]
---@param vouching ws.Source[] by DM
---@param range number of the DMs searched
local function redeem_doubted(rows, vouching, range)
  local claims = {}
  for _, source in ipairs(vouching) do
    claims[source] = { width_s = sources.median(source.rows, "width_s"), rows = {}, lead = #source.rows }
  end
  for _, row in ipairs(rows) do
    local source = is_doubted(row) and sources.match(vouching, row)
    local claim = claims[source]
    if source and sources.is_like_width(row.width_s, claim.width_s) and sources.agrees(row, source.dm) then
      claim.rows[#claim.rows + 1] = row.dm_error <= math.min(source.dm, UNLIKELY * range) and row or nil
      claim.lead = claim.lead + (row.dm > source.dm / 2 and 1 or -1)
    end
  end
  for _, source in ipairs(vouching) do
    -- If most are nearer to DM 0 they are interference, which a few pulses must not let in.
    admit(source, claims[source].lead > 0 and claims[source].rows or {})
  end
end

---Believes the doubtful rows that have the DM of a source, and adds them to it.
---@param rows table[]
---@param repeating ws.Source[]
---@param range number of the DMs searched
local function redeem(rows, repeating, range)
  local vouching = {}
  for _, source in ipairs(repeating) do
    local believed = 0
    for _, row in ipairs(source.rows) do
      believed = believed + (row.reason == "" and 1 or 0)
    end
    vouching[#vouching + 1] = believed >= SEVERAL and source or nil
  end
  redeem_doubted(rows, vouching, range)
  for _, row in ipairs(rows) do
    -- A reason names the worst test alone, but a well measured DM is far from 0.
    if row.significance >= FIRM and is_redeemable(row) and sources.is_well_measured(row.dm, sources.reach(row)) then
      local source, window = sources.match(vouching, row)
      if source and window <= UNLIKELY * math.max(range, row.dm) then
        believe(row)
        table.insert(source.rows, row)
      end
    end
  end
end

---A source is named by the id of its brightest row. Any other row is a source by itself.
---@param rows table[] by falling S/N
---@param repeating ws.Source[]
local function name_sources(rows, repeating)
  local source_of = {}
  for _, source in ipairs(repeating) do
    for _, row in ipairs(source.rows) do
      source_of[row] = row.reason == "" and source or nil
    end
  end
  for _, same in ipairs((lists.group(rows, function(row) return source_of[row] or row end))) do
    for _, row in ipairs(same) do
      row.source, row.source_rows = same[1].id, #same
    end
  end
end

---@param rows table[] by falling S/N
---@param h table
---@param range number of the DMs searched
local function compare_rows(rows, h, range)
  local believed, doubted = {}, {}
  for _, row in ipairs(carriers.find_pieces(rows)) do
    row.score, row.reason = score_of(-2), CARRIER
  end
  for _, row in ipairs(rows) do
    doubted[#doubted + 1] = is_doubted(row) and row or nil
    believed[#believed + 1] = row.reason == "" and row.significance >= FIRM and row or nil
  end
  local repeating, possible = sources.find(believed, range)
  local found = trains.find(doubted, believed)
  believe_trains(found, repeating)
  reject_transmitters(rows, possible, found, h)
  redeem(rows, repeating, range)
  name_sources(rows, repeating)
end

---Changes the rows, and sorts those of at least `min_snr` into two lists.
---@param rows table[] all that were measured, by falling S/N
---@param h table the header of the stream that was searched
---@param range number of the DMs searched
---@param opt {min_snr: number, min_score: number}
---@return table[] listed
---@return table[] rejected
function verdict.judge(rows, h, range, opt)
  ids.assign(rows, h)
  compare_rows(rows, h, range)
  local least = SIGNIFICANCE_SHARE * math.min(opt.min_snr, USUAL_MIN_SNR)
  local listed, rejected = {}, {}
  for i = 1, lists.count_leading(rows, function(row) return row.snr >= opt.min_snr end) do
    local row = rows[i]
    if row.reason == "" and row.significance < least then
      row.score, row.reason = score_of(1.5 * (row.significance - least)), FAINT
    end
    if row.score < opt.min_score then
      rejected[#rejected + 1], row.reason = row, row.reason ~= "" and row.reason or "under min_score"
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
