-- :fold_all, which folds a list of candidates.
local barycentre = require "ws.fold.barycentre"
local check = require "ws.check"
local declare = require "ws.declare"
local files = require "ws.files"
local folds = require "ws.fold"
local format = require "ws.format"
local lists = require "ws.lists"
local results = require "ws.fold.result"
local session = require "ws.c.session"
local shapes = require "ws.fold.shape"
local sites = require "ws.fold.sites"
local streams = require "ws.stream"
local tables = require "ws.table"

local FIRST = lists.split "candidate period_s dm accel_m_s2 snr duty_cycle band_fill time_fill search_snr id"
local CELL_BYTES, STOKES_CELL_BYTES = 8, 20

local Folds = tables.class {
  name = "folds",
  help = "A table with the fields of a fold for each candidate, by falling S/N. `candidate` is its number in the list "
    .. "that was folded, and `id`, `search_snr` and `steadied` are from there.",
  fields = {
    {
      "folds",
      "any[]",
      help = "each row's fold, or false if it went to `each`",
      get = function(t)
        local kept = tables.state(t).extra.folds
        return lists.map(tables.column(t, "candidate"), function(number) return kept[number] or false end)
      end,
    },
  },
}
Folds.__derived_keep_class, Folds.__key_column = true, "candidate"

---A batch's list has many observations' candidates.
---@param rows ws.ListedCandidate[]
---@param stream userdata
---@return integer[] numbers of those that name one of the stream's files, or else of all
local function own_rows(rows, stream)
  local names, own = lists.places(lists.map(streams.state(stream).inputs, files.base_name)), {}
  for number, row in ipairs(rows) do
    own[#own + 1] = row.file and names[files.base_name(row.file)] and number or nil
  end
  return own[1] and own or lists.up_to(#rows)
end

---@param rows ws.ListedCandidate[]
---@param h table
---@param site? string|table
local function to_telescope(rows, h, site)
  local first = lists.find(rows, rawget, "barycentric")
  if first then
    local delay, unknown = barycentre.delay(h, site and sites.given(site))
    if not delay then
      local message = "%s: its period is barycentric, but %s is unknown; give the site, or barycentric = false"
      check.fail(message, first.where, unknown)
    end
    local rate, change = barycentre.rate(delay --[[@as function]], h.start_s + h.length_s / 2)
    for _, row in ipairs(rows) do
      if row.barycentric and row.period_s then
        row.period_s, row.accel_m_s2 = row.period_s / rate, (row.accel_m_s2 or 0) - results.LIGHT_M_S * change / rate
      end
    end
  end
end

---@alias ws.FoldedPart {stream: userdata, targets: ws.FoldTarget[]}

---One candidate that cannot be folded does not stop the rest.
---@param rows ws.ListedCandidate[]
---@param stream userdata
---@param opt table
---@return ws.FoldedPart[] parts the data that have targets, each with its `number`
local function parts_of(rows, stream, opt)
  local parts, by_key, faults, h = {}, {}, {}, streams.values(stream)
  for _, number in ipairs(own_rows(rows, stream)) do
    local row = rows[number]
    row.mjd = row.mjd or row.time_s and h.mjd + row.time_s / 86400
    local key, make_data = folds.data_of(row, stream)
    local part = by_key[key] or { stream = make_data(), targets = {} }
    local ok, target = pcall(folds.target, row, part.stream, opt)
    if ok then
      parts[#parts + 1] = not by_key[key] and part or nil
      by_key[key], part.targets[#part.targets + 1], target.number = part, target, number
    else
      faults[#faults + 1] = ("%s: %s"):format(row.where, tostring(target))
    end
  end
  if faults[1] and not parts[1] then
    check.fail("%s", faults[1])
  elseif faults[1] then
    session.warn(("%s not folded, the first being %s"):format(format.count(#faults, "candidate"), faults[1]))
  end
  return parts
end

---@param chosen ws.FoldShape[]
---@param cell_bytes integer
---@return integer[][] passes of as many as the host's memory holds
local function passes_for(chosen, cell_bytes)
  local cap = ws.settings().memory
  local room, passes, left = cap > 0 and cap or require("ws.c.workers").node().memory_bytes / 3, {}, 0
  for i, shape in ipairs(chosen) do
    local bytes = cell_bytes * shape.nbin * shape.nsubint * shape.nband
    if bytes > left then
      passes[#passes + 1], left = {}, room
    end
    table.insert(passes[#passes], i)
    left = left - bytes
  end
  return passes
end

---@param part ws.FoldedPart
---@param opt table
---@param take fun(fold: table, number: integer)
local function fold_part(part, opt, take)
  local targets = part.targets
  local chosen, slowest_s = shapes.choose(targets, streams.values(part.stream), opt), 0
  for _, target in ipairs(targets) do
    slowest_s = math.max(slowest_s, target.period_s)
  end
  local function fold_pass(pass)
    local made = folds.make(part.stream, lists.take(targets, pass), lists.take(chosen, pass), opt, slowest_s)
    for i, fold in ipairs(made) do
      take(fold, targets[pass[i]].number --[[@as integer]])
    end
  end
  for i, pass in ipairs(passes_for(chosen, opt.stokes and STOKES_CELL_BYTES or CELL_BYTES)) do
    local _ = i > 1 and collectgarbage()
    fold_pass(pass)
  end
end

---@param stream userdata
---@param given string|table
---@param opt table
---@return table
local function fold_all(stream, given, opt)
  streams.need_intensities(stream)
  stream = folds.with_channels(stream, opt)
  local h, listed = streams.values(stream), require("ws.batch.candidates").read(given, opt.barycentric)
  to_telescope(listed, h, opt.site)
  local rows, kept = {}, {}
  for _, part in ipairs(parts_of(listed, stream, opt)) do
    fold_part(part, opt, function(fold, number)
      local row = results.row(fold)
      folds.need_data(fold)
      row.candidate, row.id, row.search_snr = number, listed[number].id or "", listed[number].search_snr or (0 / 0)
      row.steadied = listed[number].steadied == true
      rows[#rows + 1], kept[number] = row, not opt.each and fold or nil
      if opt.each then
        opt.each(fold, number)
      end
    end)
  end
  local inputs = { type(given) == "string" and files.identity(given).path or nil }
  lists.append(inputs, streams.state(stream).inputs)
  local own = opt.stokes and results.STOKES_COLUMNS or results.COLUMNS
  local columns = lists.distinct(lists.append(lists.append(lists.copy(FIRST), own), { "steadied" }))
  local state = tables.state(tables.from_rows(lists.sort_by(rows, "-snr", "candidate"), columns, inputs))
  state.extra = { folds = kept, stream = stream }
  return tables.new(state, Folds)
end

declare.define {
  name = "stream:fold_all",
  help = "Fold and refine a list of candidates, in one pass over the data if memory allows.",
  args = {
    { "candidates", "path|table|record[]", help = "a table with periods and DMs, or a list of PRESTO's or peasoup's" },
  },
  options = lists.append({
    { "barycentric", "boolean", help = "whether the periods are; as the list says unless given" },
    { "each", "function", help = "takes `(fold, candidate)` as they are made; folds are then not kept" },
  }, folds.SETTINGS),
  returns = "folds",
  example = "obs:fold_all{{period_s = 0.0337, dm = 56.77}, {period_s = 0.1, dm = 30}}",
  run = fold_all,
}
