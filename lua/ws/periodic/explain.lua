-- psr:explain: why a known pulsar is, or is not, in the list.
local check = require "ws.check"
local declare = require "ws.declare"
local dispersion = require "ws.dispersion"
local folds = require "ws.fold"
local format = require "ws.format"
local lists = require "ws.lists"
local measure = require "ws.periodic.measure"
local results = require "ws.fold.result"
local streams = require "ws.stream"
local tables = require "ws.table"

local MOST_RATIO = 16
local SURE_SNR = 10 -- noise gives no search this much

local Explanation, _, new = declare.sealed_class {
  name = "pulsar_explanation",
  help = "What became of a known pulsar.",
  fields = {
    {
      "reason",
      "string",
      help = "`found`, `rejected`, `harmonic` (only a multiple or a fraction of its period is listed), `not covered`, "
        .. "`zapped`, `under threshold` or `missed` (none of those)",
    },
    { "text", "string", help = "the same in words" },
    { "candidate", "integer", optional = true, help = "the row that it is, or that is its harmonic" },
    { "rejected", "integer", optional = true, help = "the row of `psr.rejected` that it is" },
    { "snr", "number", optional = true, help = "of its fold, if it is in neither table" },
  },
}

function Explanation.__tostring(explanation)
  return format.wrap(("%s: %s"):format(explanation.reason, explanation.text))
end

local PULSAR = {
  { "period_s", "number", required = true, above = 0 },
  { "dm", "number", required = true, min = -1e6, max = 1e6 },
  { "accel_m_s2", "number", default = 0 },
  { "jerk_m_s3", "number", default = 0 },
  { "slack", "number", default = 1.1e-4, min = 0, max = 0.1 }, -- the Earth's Doppler shift
}

---The first row with the pulsar's DM, and `ratio` times its frequency.
---@param rows table
---@param pulsar table
---@param ratio number
---@param h table
---@return integer?
local function row_at(rows, pulsar, ratio, h)
  local freq_hz, sweep_s = ratio / pulsar.period_s, h.dm and 0 or dispersion.band_sweep_s(h)
  local periods_s, dms, duties = rows.period_s, rows.dm, rows.duty_cycle
  for i, period_s in ipairs(periods_s) do
    local in_step = math.abs(1 / period_s - freq_hz) <= pulsar.slack * freq_hz + math.min(ratio, 1) / h.length_s
    if in_step and (math.abs(dms[i] - pulsar.dm) - 1) * sweep_s <= 2 * duties[i] * period_s then
      return i
    end
  end
end

---@param rows table
---@param i integer
---@return string
local function row_text(rows, i)
  return ("row %d, of S/N %.1f at %.9g s and DM %.6g"):format(i, rows.snr[i], rows.period_s[i], rows.dm[i])
end

---@param found table
---@param pulsar table
---@param h table
---@return string? why
local function why_not_covered(found, pulsar, h)
  local c, most_m_s2 = found.coverage, found.options.max_accel_m_s2
  local beyond = math.max(c.min_dm - pulsar.dm, pulsar.dm - c.max_dm)
  local drift = (math.abs(pulsar.accel_m_s2) - most_m_s2) * h.length_s ^ 2 / pulsar.period_s / results.LIGHT_M_S
  local most_m_s3 = found.options.max_jerk_m_s3
  local wobble = (math.abs(pulsar.jerk_m_s3) - most_m_s3) * h.length_s ^ 3 / pulsar.period_s / results.LIGHT_M_S
  if pulsar.period_s < c.min_period_s or pulsar.period_s > c.max_period_s then
    return ("the periods were %s to %s"):format(format.duration(c.min_period_s), format.duration(c.max_period_s))
  elseif beyond > 0 and (h.dm or beyond * dispersion.band_sweep_s(h) > pulsar.period_s / 20) then
    return ("the DMs were %.6g to %.6g"):format(c.min_dm, c.max_dm)
  elseif drift > 1 then
    return ("the accelerations were within %g m/s²"):format(most_m_s2)
  elseif wobble > 10 then
    return ("the jerks were within %g m/s³"):format(most_m_s3)
  end
end

---@param found table
---@param pulsar table
---@param h table
---@return boolean
local function is_zapped(found, pulsar, h)
  local opt, freq_hz = found.options, 1 / pulsar.period_s
  return opt.zaplist ~= nil
    and lists.find(require("ws.periodic.zaplist").read(opt.zaplist, h, opt.site), function(zap)
      return freq_hz >= zap.from_hz and freq_hz <= zap.to_hz
    end)
    ~= nil
end

---@param found table
---@param pulsar table
---@param spectra userdata
---@return table answer
local function explain(found, pulsar, spectra)
  local h, rejected = streams.values(spectra), found.rejected
  local own, apart = row_at(found, pulsar, 1, h), row_at(rejected, pulsar, 1, h)
  if own then
    return { reason = "found", text = "it is " .. row_text(found, own), candidate = own }
  elseif apart then
    local text = ("%s. It is rejected %s"):format(rejected.reason[apart], row_text(rejected, apart))
    return { reason = "rejected", text = text, rejected = apart }
  end
  for n = 2, MOST_RATIO do
    local faster = row_at(found, pulsar, n, h)
    local other = faster or row_at(found, pulsar, 1 / n, h)
    if other then
      local text = ("%s, has %s%d times its period"):format(row_text(found, other), faster and "1/" or "", n)
      return { reason = "harmonic", text = text, candidate = other }
    end
  end
  local uncovered = why_not_covered(found, pulsar, h)
  if uncovered then
    return { reason = "not covered", text = uncovered }
  elseif is_zapped(found, pulsar, h) then
    return { reason = "zapped", text = "its frequency is in the zaplist" }
  end
  local candidate = lists.pick(pulsar, { "period_s", "dm", "accel_m_s2", "jerk_m_s3" })
  candidate.period_error_s = math.min(pulsar.slack, 4 * pulsar.period_s / h.length_s) * pulsar.period_s
  local snr = folds.many(spectra, { candidate }, { site = found.options.site })[1].snr
  local text = ("its fold has S/N %.1f"):format(snr)
  if snr < SURE_SNR + math.max(found.options.min_sigma - 3, 0) then
    local masked = ("; %.3g%% of the data are masked"):format(100 * found.coverage.masked_share)
    return { reason = "under threshold", text = text .. ", and noise alone gives 4 to 6" .. masked, snr = snr }
  end
  return { reason = "missed", text = text .. ", yet this table does not list it", snr = snr }
end

declare.define {
  name = "pulsars:explain",
  help = "Say why a known pulsar is absent from the list, or which row it is.",
  args = {
    {
      "pulsar",
      "record",
      help = "`{period_s =, dm =}`, or a row of another table, with perhaps `accel_m_s2`, `jerk_m_s3` and `slack` "
        .. "(0.00011), the share by which its period may be off",
    },
  },
  returns = "pulsar_explanation",
  example = "print(obs:dedisperse(30):periodic():explain{period_s = 0.0337, dm = 30})",
  run = function(found, given)
    for _, name in ipairs { "period_s", "dm", "snr", "duty_cycle" } do
      tables.column(found, name)
    end
    local spectra, pulsar = measure.spectra_of(found.stream), {}
    for _, field in ipairs(PULSAR) do
      local value = given[field[1]] or field[1] == "dm" and streams.values(spectra).dm or nil
      pulsar[field[1]] = check.value("pulsars:explain", field, value, field.required)
    end
    return new { values = explain(found, pulsar, spectra) }
  end,
}
