-- whistler tests/support/misuse.lua quick|slow: misuses the library, in the folder that misuse_spec.lua makes.
-- Each function's example gives a valid call, in which one value at a time is replaced. Writes faults.txt, and keeps
-- the call in progress on the first line of current.txt.
local check = require "ws.check"
local declare = require "ws.declare"
local lists = require "ws.lists"
local show = require "ws.show"

local LEFT_OUT = {
  ["ws.submit"] = "it would submit jobs, and ws.job_script takes the same values",
}

-- Calls with values inside them that the examples lack.
local BAND = "freq_lo_mhz = 1300, freq_hi_mhz = 1400"
local SIGNALS = "pulses = {{time_s = 0.1, dm = 9, snr = 9, width_s = 0.01, scattering_s = 0.01, drift_mhz_s = 1, "
  .. BAND .. "}}, pulsars = {{period_s = 0.1, dm = 9, snr = 9, duty_cycle = 0.1, phase = 0, accel_m_s2 = 1}}"
local MORE_CALLS = {
  ["array:slice"] = "ws.zeros{2, 3}:slice{at = 1}",
  ["candidates:explain"] = "found:explain{time_s = 1, dm = 300, width_s = 0.01, scattering_s = 0, " .. BAND .. "}",
  ["stream:fold"] = "obs:fold({period_s = 0.1, dm = 9, snr = 9, duty_cycle = 0.1, mjd = 60000.25}, "
    .. "{site = {lon_deg = 1, lat_deg = 1, height_m = 1}})",
  ["stream:inject"] = "obs:inject{" .. SIGNALS .. "}",
  ["stream:mask"] = "obs:mask{{1300, 1400}}",
  ["stream:periodic"] = "obs:dedisperse(9):periodic{method = 'ffa', max_period_s = 0.3, zaplist = {5}}",
  ["table:filter"] = "found:filter{dm = {min = 1, max = 2}}",
  ["ws.coincide"] = "ws.coincide({found, found}, {adjacent = {{1, 2}}})",
  ["ws.simulate"] = "ws.simulate{length_s = 0.5, nchan = 4, " .. SIGNALS .. "}",
}

-- These compile, draw, fold or start a process. The quick sweep stops them once their arguments are checked.
local COSTLY = ":plot :report ^kernel: ws.integrate ws.ode :apply :fold :periodic :coherent_pulses ws.completeness "
  .. "ws.burst ws.measure ws.review ws.sweep ws.verify :search :save_folder :export"

local NOT_OUR_WORDS = {
  "whistler/", "bad argument", "whistler itself", "stack overflow", "not enough memory", "traceback",
}

local slow = arg[1] == "slow"
local titles = lists.sorted_names((declare.all()))
local current, faults = assert(io.open("current.txt", "w")), assert(io.open("faults.txt", "w"))
current:setvbuf "no"
faults:setvbuf "no"
_G.arg = { [0] = "misuse" } -- for ws.params

local function is_costly(title)
  for pattern in COSTLY:gmatch "%S+" do
    if title:find(pattern) then
      return true
    end
  end
  return false
end

local GIVEN = { obs = ws.open "beam.fil", volts = ws.open "volts.dada" }
GIVEN.plan = ws.dm_plan(GIVEN.obs, { min_dm = 290, max_dm = 310 })
GIVEN.found = GIVEN.obs:clean():dedisperse(GIVEN.plan):pulses()
setmetatable(GIVEN, { __index = _G })

local objects, names = {}, {}

local function add_object(code)
  local object = assert(load("return " .. code, "=" .. code, "t", GIVEN))()
  objects[#objects + 1], names[object] = object, code
end

GIVEN.obs:save "gone.fil"
ws.save_segy({ samples = ws.zeros { 2, 5 } }, "gone.sgy", { tsamp_s = 0.004 })
for code in ([[
obs
volts
obs:slice{to_s = 0.004}
obs:mask "1-9999"
obs:dedisperse(300)
obs:dedisperse(plan)
ws.open "gone.fil"
obs.header
ws.table{}
ws.table{dm = {1, 0/0}, snr = {"a", "b"}, time_s = {1/0, -1}}
plan
found
found:head(0)
ws.find_period{1, 2, 4, 8.01}
obs:fold_all({{period_s = 0.1, dm = 9}}, {nbin = 8})
found:with{snr = "a"}
found:with{snr = 0/0, width_s = 0/0, dm = 0/0}
found:with{time_s = 0/0, dm = -1e300, snr = 1/0, width_s = 0}
ws.zeros{0}
ws.zeros{2, 0}
ws.array{0/0, 1/0}
ws.array{{true}, {false}}
ws.fft{1, 2}
obs:bandpass():head(0)
obs:timeseries():head(0)
obs:spectrum():head(0)
ws.burst(obs, found[1])
ws.measure(obs, {found[1], {time_s = 0.1, dm = 1}})
found:explain{time_s = 1, dm = 1}
obs:fold{period_s = 0.1, dm = 30}
obs:fold{period_s = 0.1, dm = 30, nbin = 8}:save "gone.ar" or ws.load "gone.ar"
volts:detect{tsamp_s = 2e-5, stokes = "IQUV"}:fold{period_s = 0.001, dm = 0}:polarisation()
obs:dedisperse(30):periodic()
obs:dedisperse(30):periodic():explain{period_s = 1e-9, dm = 1}
obs:dedisperse(30):periodic{min_sigma = -30, folds = 1}:head(2):with{period_s = 0/0, snr = 1/0}
volts:coherent{dm = {1, 2}}
ws.kernel{args = "long y[n]", over = "i < n", body = ""}
ws.group "beam.fil":head(0)
ws.group "beam.fil":with{group_id = 7}
ws.group "beam.fil":with{beam = 0/0, length_s = -1}
ws.group "missing.fil":search(print)
ws.group "beam.fil":search(function(s) return s:dedisperse(300) end):with{time_s = 0/0, dm = 1/0, snr = -1}
ws.completeness(obs, {max_dm = 9, dms = {5}, widths_s = {0.01}, snrs = {9}, count = 1})
ws.diff("a.run.json", "a.run.json")
ws.open_segy "gone.sgy"
ws.timeline():head(0)
ws.timeline():with{rank = 0.5, from_s = 0/0}
]]):gmatch "[^\n]+" do
  add_object(code)
end
assert(os.remove "gone.fil" and os.remove "gone.sgy")

local closed = assert(io.open "beam.fil")
closed:close()
local circular = {}
circular[1], circular.dm = circular, circular

local JUNK = {
  0 / 0, 1 / 0, -1, 0, 1e-300, 1e300, -1e300, 1 << 31, math.mininteger, math.maxinteger, "", "%", "\0", false,
  {}, { {} }, { 0 / 0 }, { 1e300 }, { -1 }, { "dm", 1 }, { 1, nil, 3 }, { [true] = 1 }, { dm = {} }, { dm = print },
  circular, print, closed,
}
local JUNK_AND_OBJECTS = lists.append(lists.append({}, JUNK), objects)

names[circular] = "circular"

local function text_of(value)
  return names[value] or check.is(value, "record") and show.text(value):gsub("%s+", " ") or check.describe(value)
end

local SETTINGS = ws.settings()

local function announce(what)
  current:seek "set"
  current:write(what .. "\n")
end

local function attempt(what, action, ...)
  announce(what)
  local ok, result = pcall(function(...)
    local result = action(...)
    local is_short = check.is(result, "stream") and result.header.nsamp * result.header.nchan < 1e4
    return show.text(result), is_short and result:read()
  end, ...)
  for _, words in ipairs(ok and {} or NOT_OUR_WORDS) do
    if tostring(result):find(words, 1, true) then
      return faults:write(what, ": ", tostring(result):match "[^\n]*", "\n")
    end
  end
end

---The checked values that a function gets in some code, which ends there.
local function valid_call(declaration, code)
  local run, values = declaration.run, nil
  function declaration.run(...)
    values = table.pack(...)
    error "enough"
  end

  local globals = setmetatable({}, { __index = GIVEN })
  local _, why = pcall(load(code, "=example", "t", globals) or load("return " .. code, "=example", "t", globals))
  declaration.run = run
  return values or error(("the example of %s does not call it: %s"):format(declaration.title, why))
end

local function with(t, key, value)
  local copy = setmetatable({}, getmetatable(t))
  for name, item in next, t do
    copy[name] = item
  end
  copy[key] = value
  return copy
end

---Calls `visit(place, changed, junk)` for each junk in place of the value, and of each item inside it.
local function vary(value, place, visit, junks)
  for _, junk in ipairs(junks) do
    visit(place, junk, junk)
  end
  for key, item in next, check.is(value, "record") and value or {} do
    if type(key) == "string" or key == 1 then
      vary(item, ("%s.%s"):format(place, key), function(inner, changed, junk)
        visit(inner, with(value, key, changed), junk)
      end, JUNK)
    end
  end
end

local function misuse(declaration, code)
  local values, run = valid_call(declaration, code), declaration.run
  local first, options = declaration.class and 1 or 0, declaration.options and values[values.n]
  local function try(place, at, changed, junk)
    local what = ("%s, %s = %s"):format(declaration.title, place, text_of(junk))
    attempt(what, declaration.call, table.unpack(with(values, at, changed), 1, math.max(at, values.n)))
    ws.settings(SETTINGS)
  end
  if options and declaration.title:find ":plot" then
    options.dpi = 30
  elseif options and options.figures then
    options.figures = 1
  elseif options and options.snrs then
    options.count, options.snrs = 1, { 12 }
  elseif options and options.on_failure then
    options.on_failure = "return" -- or the status would be 1, like a sanitizer's
  end
  declaration.run = is_costly(declaration.title) and not slow and function() end or run
  local works, why = pcall(declaration.call, table.unpack(values, 1, values.n))
  faults:write(works and "" or ("%s refuses even its example: %s\n"):format(declaration.title, why))
  for at = 1, first + #declaration.args do
    vary(values[at], at == first and "self" or declaration.args[at - first][1], function(place, changed, junk)
      try(place, at, changed, junk)
    end, JUNK_AND_OBJECTS)
    try("argument " .. at, at, nil, nil)
  end
  for _, junk in ipairs(JUNK) do
    try("last argument", first + #declaration.args + 1, junk, junk)
  end
  for _, option in ipairs(declaration.options or {}) do
    vary(options[option[1]], option[1], function(place, changed, junk)
      try(place, values.n, with(options, option[1], changed), junk)
    end, JUNK_AND_OBJECTS)
  end
  declaration.run = run
end

local OPERATORS = {
  __index = "return a[b]",
  __newindex = "a[b] = b",
  __call = "return a(b)",
  __len = "return #a",
  __pairs = "for _ in pairs(a) do end",
  __tostring = "return tostring(a)",
  __unm = "return -a",
  __bnot = "return ~a",
}
local BINARY = "add + sub - mul * div / pow ^ mod % idiv // band & bor | bxor ~ lt < le <= concat .. eq =="
for event, mark in BINARY:gmatch "(%S+) (%S+)" do
  OPERATORS["__" .. event] = ("pcall(function() return b %s a end) return a %s b"):format(mark, mark)
end

local function misuse_object(object)
  for _, field in ipairs((select(2, declare.members(object)))) do
    attempt(names[object] .. " ." .. field, function()
      return object[field]
    end)
  end
  for event, code in pairs(OPERATORS) do
    local operate = getmetatable(object)[event] and assert(load("local a, b = ... " .. code, "=operator"))
    for _, junk in ipairs(not operate and {} or code:find "%f[%w]b" and JUNK_AND_OBJECTS or { 0 }) do
      attempt(("a = %s, b = %s: %s"):format(names[object], text_of(junk), code), operate, object, junk)
    end
  end
end

for _, title in ipairs(titles) do
  if not LEFT_OUT[title] and (is_costly(title) or not slow) then
    for _, code in ipairs { declare.find(title).example, MORE_CALLS[title] } do
      misuse(declare.find(title), code)
    end
  end
end

local classes = {}
for name in pairs((select(2, declare.all()))) do
  classes[name] = true
end
for _, object in ipairs(objects) do
  classes[check.class_of(object).name] = nil
  if not slow then
    misuse_object(object)
  end
end
for name in pairs(classes) do
  faults:write("tests/support/misuse.lua needs an object of the class ", name, "\n")
end
announce "finished"
