-- Measure the bursts that a search or a batch found, for a catalogue.
local opt, files = ws.params {
  help = "Fit every candidate, and list its time, DM, components, spectrum, flux, energy, waiting time and "
    .. "polarisation, with their errors.",
  files = "the observations that were searched: files, folders, quoted patterns, or text files that list them",
  options = {
    { "candidates", "path", required = true, help = "the list from `search` or `batch`, or any with time_s and dm" },
    { "dm", from = "ws.measure" },
    { "sefd_jy", from = "ws.measure" },
    { "npol", from = "ws.measure" },
    { "distance_mpc", from = "ws.measure" },
    { "redshift", from = "ws.measure" },
    { "site", "string", help = "a telescope's name, or ITRF x,y,z in metres; the header's telescope unless given" },
    { "ra_deg", from = "ws.measure" },
    { "dec_deg", from = "ws.measure" },
    { "stokes", "boolean", default = true, help = "measure polarisation too, if there are four products" },
    { "diode", "path", help = "a recording of a noise diode to calibrate by, which may be the observation itself" },
    { "diode_k", "number", above = 0, help = "its temperature" },
    { "gain_k_jy", from = "stream:calibrate" },
    { "diode_jy", "number", above = 0, help = "its flux density, in place of those two" },
    { "rm_rad_m2", from = "ws.measure" },
    { "max_rm_rad_m2", from = "ws.measure" },
    { "tsamp_s", "number", above = 0, help = "voltages only: time resolution to detect them at; 16e-6 unless given" },
    { "nchan", "integer", min = 1, help = "voltages only: channels to cut them into; 64 unless given" },
    { "open", options_of = "ws.open" },
    { "max_gap_s", from = "ws.group" },
    { "mask", "path", help = "MHz such as 1200-1210,1525-1560, channels such as presto:0:10, or a mask file" },
    { "clean", "boolean", default = true, help = "remove interference" },
    { "strategy", from = "stream:clean" },
    { "out", "path", help = "write NAME.csv, NAME.components.csv, the gallery NAME.png and the page NAME.html" },
    { "figures", "integer", default = 12, min = 0, max = 100, help = "how many of the brightest bursts are drawn" },
    { "export", "string[]", among = { "h5", "ar" }, help = "also write each row's samples, as NAME_0001.h5 or .ar" },
  },
  validate = function(given)
    return given.export and not given.out and "--export needs --out NAME"
      or (given.diode_k or given.diode_jy or given.gain_k_jy) and not given.diode and "its strength needs --diode"
      or given.distance_mpc and not (given.sefd_jy or given.diode) and "--distance-mpc needs --sefd-jy, or a diode"
      or (given.ra_deg == nil) ~= (given.dec_deg == nil) and "give both --ra-deg and --dec-deg"
  end,
}

local name = opt.out and opt.out:gsub("%.csv$", "")
if name then
  ws.claim_outputs(name, {
    writes = { ".csv", ".components.csv", ".png", ".html" },
    clears = { "_????*.h5", "_????*.ar" },
    inputs = { opt.candidates, table.unpack(files) },
  })
end

---@param obs table
---@param stokes boolean
---@return table intensities
local function detected(obs, stokes)
  if not obs.header.voltages then
    return (opt.tsamp_s or opt.nchan) and error("--tsamp-s and --nchan are for voltages", 0) or obs
  elseif not opt.dm then
    error("voltages are dedispersed coherently before they are measured, which needs --dm", 0)
  end
  local channels = obs:coherent { dm = opt.dm, nchan = opt.nchan or math.max(64, obs.header.nchan) }
  return channels:detect { tsamp_s = opt.tsamp_s or 16e-6, stokes = stokes and obs.header.npol == 2 and "IQUV" or nil }
end

---@param obs table
---@return table
local function prepare(obs)
  local data = detected(obs, opt.stokes or opt.diode ~= nil)
  data = opt.mask and data:mask(opt.mask) or data
  if opt.diode then
    local diode = detected(ws.open(opt.diode, opt.open), true)
    local strength = { diode_k = opt.diode_k, gain_k_jy = opt.gain_k_jy, diode_jy = opt.diode_jy }
    strength.diode, strength.site = diode, opt.site
    data = data:calibrate(strength)
  elseif opt.stokes and data.header.npol == 4 then
    local known, iquv = pcall(data.stokes, data)
    data = known and iquv or data
  end
  return opt.clean and opt.strategy and data:clean { strategy = opt.strategy } or data
end

local groups = ws.group(files, { open = opt.open, max_gap_s = opt.max_gap_s })
if #groups == 0 then
  error(groups.failures.error[1] or "there are no observations among those files", 0)
end
local wanted = { prepare = prepare }
local PASSED = "dm sefd_jy npol distance_mpc redshift site ra_deg dec_deg rm_rad_m2 max_rm_rad_m2 clean"
for option in PASSED:gmatch "%S+" do
  wanted[option] = opt[option]
end
local bursts = ws.measure(groups, opt.candidates, wanted)

bursts:save(name and name .. ".csv" or "-")
if not name then
  return
end
bursts.sub_bursts:save(name .. ".components.csv")
if opt.figures > 0 then
  bursts:plot(name .. ".png", { gallery = opt.figures })
end
bursts:report(name .. ".html", { figures = opt.figures })
if opt.export then
  local endings = opt.export
  ws.map(bursts.bursts, function(burst, row)
    for _, ending in ipairs(burst and endings or {}) do
      burst:save(("%s_%04d.%s"):format(name, row, ending))
    end
  end, { device = "cpu" })
end
if not ws.settings().quiet then
  print(bursts)
end
