-- The polarisation of a pulse, for bursts and folds alike.
local c = require "ws.c.polarisation"
local check = require "ws.check"
local lists = require "ws.lists"
local streams = require "ws.stream"
local words = require "ws.plot.words"

local measures = {}

measures.ON, measures.NEAR, measures.OFF = 1, 0, -1

---A class takes a copy, since declaring one changes its fields.
---@type table[]
measures.FIELDS = {
  { "rm_rad_m2", "number", optional = true, help = "rotation measure, if linear polarisation is seen" },
  { "rm_error_rad_m2", "number", optional = true, help = "its error; none if the RM was given" },
  { "pa_deg", "number", optional = true, help = "mean position angle at infinite frequency, from -90 to 90" },
  { "pa_error_deg", "number", optional = true, help = "its error, with the RM's part in that" },
  { "linear_fraction", "number", optional = true, help = "debiased L / I, given `:stokes()`; 0 if L is not seen" },
  { "linear_fraction_error", "number", optional = true, help = "its error" },
  { "linear_fraction_limit", "number", optional = true, help = "its upper limit at 2 sigma, only if L is not seen" },
  { "circular_fraction", "number", optional = true, help = "V / I, positive for left-hand circular polarisation" },
  { "circular_fraction_error", "number", optional = true, help = "its error" },
  { "polarised_snr", "number", optional = true, help = "S/N of L at the RM, or at the best one tried" },
  { "polarisation_misfit", "number", optional = true, help = "factor by which a poor fit has widened these errors" },
}

---@type ws.Parameter[]
measures.OPTIONS = {
  { "rm_rad_m2", "number", min = -1e9, max = 1e9, help = "the RM, if it is known; otherwise it is searched for" },
  { "max_rm_rad_m2", "number", above = 0, help = "how far from 0 to search; by default, as far as the channels allow" },
}

---Whether the stream gives I, Q, U and V.
---@param stream userdata
---@return boolean
function measures.wanted(stream)
  return c.feed(stream).all_stokes
end

---The RM that :derotate took off the stream's present channels.
---@param stream userdata
---@return number
function measures.removed_rm(stream)
  local rm = 0
  for _, step in ipairs(streams.state(stream).steps) do
    local averaged = step.stage == "downsample" and (step.channels or 1) > 1
    rm = averaged and 0 or rm + (step.stage == "derotate" and step.rm_rad_m2 or 0)
  end
  return rm
end

---@param cube any [I, Q, U, V][channel][column]
---@param request table the rest of a ws_stokes_pulse
---@param opt table those of OPTIONS
---@return table<string, number> values those of FIELDS that could be measured, and `noise`
---@return table views if the request has `views`
function measures.of(cube, request, opt)
  require "ws.array"
  request.rm, request.max_rm = opt.rm_rad_m2, opt.max_rm_rad_m2
  local values, views = c.measure(cube, request)
  for name, value in pairs(values) do
    values[name] = value == value and value or nil
  end
  if request.views and not values.linear_fraction then
    check.fail "there is no polarisation to draw: the pulse is too faint, or Q and U are missing"
  end
  return values, views
end

---Labels and texts; none if nothing was measured.
---@param v table the values
---@return string[][]
function measures.summary(v)
  if not v.linear_fraction then
    return {}
  end
  local linear = words.measured(v.linear_fraction, v.linear_fraction_error)
  local rows = { { "L/I", v.linear_fraction_limit and ("< %.2g"):format(v.linear_fraction_limit) or linear } }
  rows[2] = { "V/I", words.measured(v.circular_fraction, v.circular_fraction_error) }
  rows[#rows + 1] = v.rm_rad_m2 and { "RM", words.measured(v.rm_rad_m2, v.rm_error_rad_m2) .. " rad m⁻²" }
  rows[#rows + 1] = v.pa_deg and { "PA", words.measured(v.pa_deg, v.pa_error_deg) .. "°" }
  local widened = { "Q and U", ("fit one RM badly: errors widened %.2f times"):format(v.polarisation_misfit) }
  return lists.append(rows, { v.polarisation_misfit > 1.3 and widened or nil })
end

return measures
