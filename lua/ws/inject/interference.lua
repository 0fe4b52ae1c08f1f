-- Simulated interference. Each kind is a list of terms (ws_sky_term, in simulate_kernels.h), with powers in units
-- of the system's. Places and widths are shares of the band, so that any band gets its part.
-- A description stores only the seed and the strengths: a change to a kind's numbers changes old streams.
local c = require "ws.c.inject"
local check = require "ws.check"
local lists = require "ws.lists"

local interference = {}

local MAX_TERMS = 500000
local SECTIONS = 4 -- parts of the band with amplifiers of their own
local LINKS = 8 -- parts that travel in packets of their own

---What one kind draws from, and adds to.
---@class ws.Site
---@field step table
---@field terms table
---@field strength number
---@field draws integer
---@field second number in samples
local Site = {}
Site.__index = Site

---@param low number
---@param high number
---@return number
function Site:uniform(low, high)
  self.draws = self.draws + 1
  return low + (high - low) * c.uniform(self.step.seed, self.draws, 0)
end

---Uniform in its logarithm.
---@param low number
---@param high number
---@return number
function Site:scale(low, high)
  return low * (high / low) ^ self:uniform(0, 1)
end

---The times of a Poisson process.
---@param rate_hz number
---@return fun(): number?
function Site:events(rate_hz)
  local time = 0
  return function()
    time = time - math.log(self:uniform(0, 1)) * self.second / rate_hz
    return time < self.step.nsamp and time or nil
  end
end

---At least one channel.
---@param share number of the band
---@param from? number where it starts; anywhere, if not given
---@return table term with only its channels
function Site:band(share, from)
  local nchan = self.step.nchan
  from = from or self:uniform(0, 1 - share)
  local first = math.floor(from * nchan)
  return { first_channel = first, end_channel = math.max(math.floor((from + share) * nchan), first + 1) }
end

---A term fills the band and lasts to the end, unless it says otherwise. With `snr`, that is the S/N of a box as long as
---it is, in a matched filter.
---@param term table
---@param more? table other fields
function Site:add(term, more)
  if #self.terms == MAX_TERMS then
    check.fail("ws.simulate: %g s has too much interference to list: make it in parts", self.step.nsamp / self.second)
  end
  local whole = { start = 0, length = math.huge, first_channel = 0, end_channel = self.step.nchan }
  term = lists.merge(lists.merge(whole, more or {}), term)
  if term.snr then
    local samples = term.decay and term.decay / 2 or term.length
    local values = (term.end_channel - term.first_channel) * samples * math.min(samples, 1)
    term.level = term.snr / math.sqrt(values * self.terms.averaged)
  end
  self.draws = self.draws + 1
  term.level, term.seed = term.level * self.strength, term.seed or self.draws
  self.terms[#self.terms + 1] = term
end

---@type table<string, fun(site: ws.Site, second: number, nchan: integer)>
local kinds = {}

-- Spread-spectrum signals, which fade as they cross the side lobes.
function kinds.satellites(site, second)
  for _ = 1, 7 do
    local band = site:band(site:scale(0.015, 0.06))
    band.centre = (band.first_channel + band.end_channel - 1) / 2
    band.sigma = (band.end_channel - band.first_channel) / 4.5
    site:add({ level = site:scale(0.3, 5), fading = 5 * second }, band)
  end
end

-- Beacons' pulses last microseconds, so a longer sample dilutes them.
function kinds.aircraft(site, second)
  for _ = 1, 12 do
    local level = site:scale(2, 30) * math.min(60e-6 * second, 1)
    site:add({ level = level, chance = 30 / second, fading = 3 * second }, site:band(0.0025))
  end
end

-- Two carriers are heard always through side lobes. The main beam also splatters, and compresses the amplifier.
function kinds.radar(site, second, nchan)
  local turn_s = site:uniform(4, 12)
  local pulses = { period = second / site:uniform(250, 400), pulse = site:uniform(40e-6, 100e-6) * second }
  pulses.start = -site:uniform(0, turn_s) * second
  local beam = lists.merge({ turn = turn_s * second, beam = 0.015 / turn_s }, pulses)
  for _ = 1, 2 do
    local centre, sigma = site:uniform(0.1, 0.9) * nchan, math.max(0.002 * nchan, 0.5)
    site:add({ level = 0.3, centre = centre, sigma = sigma }, pulses)
    site:add({ level = 300, centre = centre, sigma = sigma }, beam)
    site:add({ level = 3, centre = centre, sigma = 12 * sigma }, beam)
  end
  site:add({ level = -0.1, is_gain = true }, beam)
end

function kinds.packets(site, second)
  for _ = 1, 4 do
    local band, usual = site:band(site:scale(0.012, 0.1)), site:scale(3e-4, 1e-2) * second
    for time in site:events(0.7) do
      site:add({ start = time, length = usual * site:scale(0.5, 2), snr = site:scale(15, 300) }, band)
    end
  end
end

-- Echoes make a spark's spectrum uneven, as scattering does a pulsar's. An arc strikes at each peak of the mains.
function kinds.sparks(site, second, nchan)
  for time in site:events(0.7) do
    local decay, snr = site:scale(1e-4, 5e-3) * second, site:scale(6, 200)
    local spark = { decay = decay, length = 10 * decay, scintle = site:scale(0.03, 0.3) * nchan, seed = site.draws }
    for strike = 0, site:uniform(0, 1) < 0.4 and math.floor(site:scale(3, 25)) or 0 do
      site:add({ start = time + strike * second / 100, snr = snr * site:uniform(0.3, 1) }, spark)
    end
  end
end

function kinds.sweeps(site, second)
  for time in site:events(0.15) do
    local band = site:band(site:scale(0.05, 0.35))
    local dwell = site:scale(0.01, 0.4) * second / (band.end_channel - band.first_channel)
    local lag = site:uniform(0, 1) < 0.5 and dwell or -dwell
    site:add({ start = time, length = dwell, lag = lag, snr = site:scale(20, 200) }, band)
  end
end

function kinds.wander(site, second)
  for k = 0, SECTIONS - 1 do
    site:add({ level = 0.004, fading = 2.5 * second, is_gain = true }, site:band(1 / SECTIONS, k / SECTIONS))
  end
end

-- Two ripples in quadrature make one whose size and phase both change.
function kinds.standing_waves(site, second, nchan)
  local ripple = math.max(site:scale(0.01, 0.03) * nchan, 4)
  for k = 0, 1 do
    site:add { level = 0.002, ripple = ripple, centre = k * ripple / 4, fading = 10 * second, is_gain = true }
  end
end

-- Each section holds a gain until its next step, so that steps do not add up.
function kinds.steps(site)
  for k = 0, SECTIONS - 1 do
    local band = site:band(1 / SECTIONS, k / SECTIONS)
    for time in site:events(0.1 / SECTIONS) do
      if band.start then
        site.terms[#site.terms].length = time - band.start
      end
      band.start = time
      site:add({ level = site:uniform(-0.04, 0.04), is_gain = true }, band)
    end
  end
end

function kinds.dropouts(site, second)
  for time in site:events(0.3) do
    local lost = { start = math.floor(time), length = math.ceil(site:scale(1e-3, 0.1) * second) }
    lists.merge(lost, site:band(1 / LINKS, math.floor(site:uniform(0, LINKS)) / LINKS))
    site:add({ level = -1, is_gain = true }, lost)
  end
end

function kinds.diode(site, second, nchan)
  local switched = { start = -site:uniform(0, 2) * second, period = 2 * second, pulse = 0.2 * second }
  site:add({ level = 0.05 }, switched)
  site:add({ level = 0.015, ripple = site:uniform(0.4, 1) * nchan, centre = site:uniform(0, nchan) }, switched)
end

-- A rectifier's ripple is at twice the mains frequency, which is never quite 50 Hz.
function kinds.hum(site, second)
  local turn = second / site:uniform(99.9, 100.1)
  site:add { level = 0.004, start = -site:uniform(0, turn), turn = turn, beam = 0.16, is_gain = true }
end

-- A kind's place here fixes its random numbers: add to the end.
local KINDS = lists.split [[satellites aircraft radar packets sparks sweeps wander standing_waves steps dropouts diode
  hum]]

---@type ws.Parameter
interference.OPTION = {
  "interference",
  "boolean|record",
  help = 'true for every kind, or some with their strengths, as in `{"hum", radar = 2}`: ' .. table.concat(KINDS, ", "),
}

---@param given? boolean|table the option
---@return table<string, number> strengths of the kinds that are present
function interference.strengths(given)
  local strengths = {}
  for key, value in pairs(given == true and KINDS or given or {} --[[@as table]]) do
    local listed = type(key) == "number"
    local kind = check.value("ws.simulate", { "a kind of interference", KINDS }, listed and value or key)
    local strength = check.value("ws.simulate", { kind, "number", min = 0, max = 1e3 }, listed and 1 or value)
    strengths[kind] = listed and strengths[kind] or strength + 0.0
  end
  return strengths
end

---@param step table of the stage "simulate"
---@return table receiver as C takes it
function interference.receiver(step)
  -- Two polarisations give two independent powers, however short the sample.
  local terms = { averaged = 2 * math.max(math.abs(step.foff_mhz) * 1e6 * step.tsamp_s, 1) }
  for number, kind in ipairs(KINDS) do
    local site = { step = step, terms = terms, strength = step.interference[kind] or 0, draws = number << 40 }
    site.second = 1 / step.tsamp_s
    if site.strength > 0 then
      kinds[kind](setmetatable(site, Site), site.second, step.nchan)
    end
  end
  return terms
end

return interference
