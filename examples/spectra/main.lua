-- What continuum does a hot plasma give as its ions capture electrons, and how long do the ions take to settle?
-- The atoms are hydrogenic: plasma.lua has the model and its kernels, and docs/spectra.md the options.
--
--   whistler examples/spectra/main.lua --out hydrogen
--   whistler examples/spectra/main.lua --elements H,O=5e-4,Fe=3e-5 --kt-ev 100,300,1000 --start-kt-ev 5000 \
--     --tau-s-cm3 1e11 --min-energy-ev 100 --max-energy-ev 20000 --out recombining
package.path = (arg[0]:match "^(.*/)" or "") .. "?.lua;" .. package.path
local inputs = require "inputs"
local plasma = require "plasma"

local MAX_ROWS = 5e7
local MAX_CURVES = 6

local opt = ws.params {
  help = "Compute the recombination continuum and the ionisation history of a hot plasma, in a hydrogenic model.",
  options = {
    { "elements", "string", default = "H", help = "symbols up to Zn, with abundances by number: H,He=0.085" },
    { "kt_ev", "number[]", help = "the temperatures, in place of the next three" },
    { "min_kt_ev", "number", default = 4, min = 1e-3, max = 1e7, help = "the lowest temperature" },
    { "max_kt_ev", "number", default = 64, min = 1e-3, max = 1e7, help = "the highest" },
    { "temperatures", "integer", default = 5, min = 1, max = 1e7, help = "how many, in equal ratios" },
    { "min_energy_ev", "number", default = 1, min = 1e-6, max = 1e9, help = "where the spectrum starts" },
    { "max_energy_ev", "number", default = 500, min = 1e-6, max = 1e9, help = "where it ends" },
    { "bins", "integer", default = 1000, min = 1, max = 1e7, help = "energy bins, in equal ratios" },
    { "levels", "integer", default = 10, min = 1, max = 1000, help = "levels of each ion that capture" },
    { "rates", "path", help = "a text or FITS table of rates to use in place of the model's" },
    { "start_kt_ev", "number", min = 1e-3, max = 1e7, help = "histories start in equilibrium at this; else neutral" },
    { "tau_s_cm3", "number", above = 0, max = 1e20, help = "take the spectrum at this n_e t, and not in equilibrium" },
    { "times", "integer", default = 71, min = 1, max = 1e4, help = "times in each history, over seven decades" },
    { "out", "path", default = "spectra", help = "write NAME.fits, NAME.png, NAME_ions.fits and NAME_ions.png" },
  },
  validate = function(given)
    for _, kt in ipairs(given.kt_ev or {}) do
      if kt < 1e-3 or kt > 1e7 then
        return "--kt-ev must be from 0.001 to 1e7"
      end
    end
    return given.kt_ev and #given.kt_ev == 0 and "--kt-ev needs a temperature"
      or given.min_kt_ev > given.max_kt_ev and "--min-kt-ev must not be above --max-kt-ev"
      or given.max_energy_ev / given.min_energy_ev < 1 + 1e-9 * given.bins
      and "--max-energy-ev must be above --min-energy-ev, by enough for the bins"
      or select(2, inputs.elements(given.elements))
  end,
}

---Rounded to 13 digits, so that 4 to 64 passes through 16.
---@param from number
---@param to number
---@param count integer
---@return ws.Array
local function ratios(from, to, count)
  local values = {}
  for i = 1, count do
    values[i] = tonumber(("%.13g"):format(from * (to / from) ^ ((i - 1) / math.max(count - 1, 1))))
  end
  values[count] = count > 1 and to or from
  return ws.array(values)
end

local kt_ev = opt.kt_ev and ws.array(opt.kt_ev) or ratios(opt.min_kt_ev, opt.max_kt_ev, opt.temperatures)
local bounds_ev = ratios(opt.min_energy_ev, opt.max_energy_ev, opt.bins + 1)
local last_tau = opt.tau_s_cm3 or 1e13
local tau_s_cm3 = ratios(last_tau, last_tau / 1e7, opt.times):slice { step = -1 }:copy()

local elements, states = {}, 0
for i, chosen in ipairs(inputs.elements(opt.elements)) do
  elements[i], states = plasma.element(chosen.symbol, chosen.z, chosen.abundance, opt.levels), states + chosen.z + 1
end
if #kt_ev * math.max(opt.bins, opt.times * states) > MAX_ROWS then
  error(("a table would have over %.0f rows: ask for fewer temperatures, bins or times"):format(MAX_ROWS), 0)
end
if opt.rates then
  local start = opt.start_kt_ev or kt_ev[1]
  inputs.add_rates(elements, opt.rates, math.min(kt_ev:min(), start), math.max(kt_ev:max(), start))
end
for _, ending in ipairs { ".fits", "_ions.fits" } do
  ws.check_output(opt.out .. ending, { inputs = { opt.rates } })
end

---Shares the temperatures among the workers in blocks, and joins the results along their first axis. A block is
---large enough to fill a GPU if there is that much work, and no result depends on its size.
---@param what string
---@param most integer temperatures in a block
---@param block_of fun(range: table): table
---@param compute fun(block: table): ws.Array[]
---@return ws.Array[]
local function in_blocks(what, most, block_of, compute)
  local workers, blocks, ranges, whole, on_gpus = #ws.workers(), {}, {}, {}, 0
  local size = math.max(1, math.min(most, workers > 1 and #kt_ev // (4 * workers) or #kt_ev))
  for from = 1, #kt_ev, size do
    ranges[#ranges + 1] = { from = from, to = math.min(from + size - 1, #kt_ev) }
    blocks[#ranges] = block_of(ranges[#ranges])
  end
  local function task(block)
    return { parts = compute(block), on_gpu = ws.device() ~= "cpu" }
  end
  local function keep(result, index)
    on_gpus = on_gpus + (result and result.on_gpu and 1 or 0)
    for i, part in ipairs(result and result.parts or {}) do
      whole[i] = whole[i] or ws.zeros { #kt_ev, table.unpack(part.shape, 2) }
      whole[i]:slice(ranges[index]):assign(part)
    end
  end
  ws.map(blocks, task, { each = keep, reissue = true, on_failure = "raise" })
  ws.note(("blocks of %s: %d on GPUs, %d on CPUs"):format(what, on_gpus, #blocks - on_gpus))
  return whole
end

local function temperatures(range)
  return { kt_ev = kt_ev:slice(range) }
end

local start_kt_ev = opt.start_kt_ev
local histories = in_blocks("histories", 1 << 15, temperatures, function(block)
  local fractions = {}
  for i, element in ipairs(elements) do
    local start = ws.zeros(element.z + 1)
    start[1] = 1
    start = start_kt_ev and plasma.equilibrium(plasma.rates(element, ws.array { start_kt_ev }))[1] or start
    fractions[i] = plasma.history(plasma.rates(element, block.kt_ev), start, tau_s_cm3):to "cpu"
  end
  return fractions
end)

local function with_fractions(range)
  local block = temperatures(range)
  for i, history in ipairs(opt.tau_s_cm3 and histories or {}) do
    block.fractions = block.fractions or {}
    block.fractions[i] = history:slice(range):slice { axis = 2, at = -1 }
  end
  return block
end

local emissivity = in_blocks("spectra", (1 << 19) // opt.bins, with_fractions, function(block)
  return { plasma.continuum(elements, block.kt_ev, bounds_ev, block.fractions):to "cpu" }
end)[1]

---A row for each element of the first array, to whose shape the others are broadcast.
---@param names string[]
---@param arrays ws.Array[]
---@return table
local function flatten(names, arrays)
  local columns = {}
  for i, name in ipairs(names) do
    columns[name] = ws.zeros(arrays[1].shape, { dtype = arrays[i].dtype }):assign(arrays[i]):reshape(-1)
  end
  return columns
end

local low_ev, high_ev = bounds_ev:slice { to = -2 }, bounds_ev:slice { from = 2 }
local energy_ev = (low_ev + high_ev) / 2
local spectra = flatten({ "emissivity", "kt_ev", "energy_ev", "energy_lo_ev", "energy_hi_ev" },
  { emissivity, kt_ev:reshape { -1, 1 }, energy_ev, low_ev, high_ev })
ws.table(spectra, { columns = { "kt_ev", "energy_ev", "emissivity", "energy_lo_ev" } })
  :save(opt.out .. ".fits", { units = { emissivity = "cm3 s-1" } })

local ions
for i, element in ipairs(elements) do
  local z, charge = ws.array({ element.z }, { dtype = "int64" }), ws.range(0, element.z, { dtype = "int64" })
  local columns = flatten({ "fraction", "kt_ev", "element", "tau_s_cm3", "charge" },
    { histories[i], kt_ev:reshape { -1, 1, 1 }, z, tau_s_cm3:reshape { -1, 1 }, charge })
  local rows = ws.table(columns, { columns = { "element", "kt_ev", "tau_s_cm3", "charge" } })
  ions = ions and ions:append(rows) or rows
end
ions:save(opt.out .. "_ions.fits", { units = { tau_s_cm3 = "s cm-3" } })

---Draws a few temperatures' rows of `values` against `x`.
---@param path string
---@param x ws.Array
---@param values ws.Array
---@param style table
local function draw(path, x, values, style)
  local curves, count = { x = x }, math.min(#kt_ev, MAX_CURVES)
  style.x, style.y, style.log_x = "x", {}, true
  for i = 1, count do
    local row = 1 + (i - 1) * (#kt_ev - 1) // math.max(count - 1, 1)
    style.y[i] = ("%.4g eV"):format(kt_ev[row])
    curves[style.y[i]] = values[row]
  end
  ws.table(curves):plot(path, style)
end

draw(opt.out .. ".png", energy_ev, ws.where(emissivity:gt(emissivity:max() / 1e8), emissivity, 0 / 0), {
  title = ("Recombination continuum of %s by kT, hydrogenic model"):format(opt.elements:gsub("=[^,]*", "")),
  x_label = "Photon energy (eV)",
  y_label = "Emissivity (eV cm³ s⁻¹ eV⁻¹)",
  log_y = true,
})
local last = elements[#elements]
draw(opt.out .. "_ions.png", tau_s_cm3, (histories[#elements] * ws.range(0, last.z)):sum { axis = 3 }, {
  title = ("Ionisation of %s by kT, %s"):format(last.symbol, last.given[1] and "your rates" or "hydrogenic model"),
  x_label = "Electron density × time (s cm⁻³)",
  y_label = "Mean charge",
})
ws.note(("wrote %s.fits, %s_ions.fits and their pictures; the atomic model is hydrogenic"):format(opt.out, opt.out))
