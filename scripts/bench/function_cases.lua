-- What functions.lua times. Each function's case is its documented example, unless it is given another here.
--
-- Code sees the examples' `obs`, `volts`, `plan` and `found`, and these, which have a small and a large size:
--   a, b     arrays of `n` elements from 0.1 to 10 on two axes, of each type in turn; `mask` is a:real():gt(5)
--   rows     a table of `nrows` candidates, which is also in "rows.csv"
--   m        a count, for things that cost far more than an element
-- A peer is Python, which sees NumPy and pandas versions of the same names.
local declare = require "ws.declare"
local lists = require "ws.lists"

---@class BenchCase
---@field name string
---@field code string
---@field title? string only this function's call within the code is timed
---@field dtype? string of `a` and `b`
---@field peer? string

local REAL, COMPLEX = { "float32", "float64" }, { "complex64", "complex128" }
local FLOATING = lists.append(lists.append({}, REAL), COMPLEX)

-- Of transforms: a power of two, small odd factors, a large prime, and a middling one.
local LENGTHS = { whole = "n", odd = "n * 3645 // 4096", awkward = "n // 4 - 3", factor53 = "n * 53 // 64" }

-- For examples whose size is written into them.
local SIZED = {
  ["array:reshape"] = "a:reshape{-1, 4}",
  ["array:assign"] = "a:copy():assign(b)",
  ["array:plot"] = 'a:plot "samples.png"',
  ["array:save"] = 'a:save "a.npy"',
  ["array:slice"] = "a:slice{axis = 2, from = 3, to = 10}",
  ["array:to"] = 'a:to "cpu"',
  ["kernel:run"] = 'ws.kernel{args = "long y[n]", over = "i < n", body = "y[i] = i * i;"}:run{n = n}',
  ["segy:read"] = 'ws.save_segy({samples = ws.zeros{m, 500}}, "s.sgy", {tsamp_s = 0.004}) ws.open_segy("s.sgy"):read()',
  ["stream:plot"] = 'obs:plot("waterfall.png", {dm = 300})',
  ["stream:read"] = "obs:read()",
  ["stream:save"] = 'obs:save "copy.fil"',
  ["stream:slice"] = "obs:slice{from_s = 1}",
  ["table:export"] = 'rows:export("beam", {to = {"presto", "heimdall"}, obs = obs})',
  ["table:plot"] = 'rows:plot("curve.png", {x = "dm", y = "snr"})',
  ["ws.array"] = "ws.array(a:totable())",
  ["ws.complex"] = "ws.complex(a, b)",
  ["ws.diff"] = 'ws.diff("search.run.json", "search.run.json")',
  ["ws.fftfreq"] = "ws.fftfreq(n)",
  ["ws.find_period"] = "ws.find_period(((ws.range(1, m // 16) ^ 1.5):floor() * 3.7):totable())",
  ["ws.grid"] = "ws.grid{x = ws.range(1, m):totable(), y = {1, 2}}",
  ["ws.integrate"] = 'ws.integrate{integrand = "exp(-k * x)", from = 0, to = 1 / 0, params = {k = ws.range(1, m)}}',
  ["ws.load"] = 'ws.load "rows.csv"',
  ["ws.map"] = "ws.map(ws.range(1, m):totable(), math.sqrt)",
  ["ws.ode"] = 'ws.ode{derivative = "dydt[0] = -k * (y[0] - cos(t));", start = {0}, times = {1, 2}, '
    .. "params = {k = ws.range(1, m)}}",
  ["ws.range"] = "ws.range(1, n)",
  ["ws.reduce"] = "ws.reduce(ws.range(1, m):totable(), math.sqrt)",
  ["ws.rfftfreq"] = "ws.rfftfreq(n)",
  ["ws.save_segy"] = 'ws.save_segy({samples = ws.zeros{m, 500}}, "line.sgy", {tsamp_s = 0.004})',
  ["ws.settings"] = "ws.settings()",
  ["ws.simulate"] = "ws.simulate{length_s = obs.header.length_s, pulses = {{time_s = 2, dm = 300, snr = 20}}}",
  ["ws.table"] = "ws.table(rows:totable())",
  ["ws.verify"] = 'ws.verify "search.run.json"',
  ["ws.where"] = "ws.where(mask, a, b)",
  ["ws.zeros"] = "ws.zeros(n)",
}

local PEERS = {
  ["array:abs2"] = "(a * a.conj()).real if np.iscomplexobj(a) else a * a",
  ["array:assign"] = "np.copyto(a, b)",
  ["array:copy"] = "a.astype('float64')",
  ["array:reshape"] = "a.reshape(-1, 4)",
  ["array:round"] = "np.rint(a)",
  ["array:save"] = "np.save('peer.npy', a)",
  ["array:slice"] = "a[:, 2:10]",
  ["array:totable"] = "a.tolist()",
  ["table:append"] = "pd.concat([rows, rows])",
  ["table:head"] = "rows.head(5)",
  ["table:join"] = "rows.merge(pd.DataFrame({'beam': [1, 2], 'ra_deg': [187.2, 187.9]}), on='beam')",
  ["table:save"] = "rows.to_csv('peer.csv')",
  ["table:select"] = "rows[['time_s', 'dm', 'snr']]",
  ["table:sort"] = "rows.sort_values('time_s')",
  ["table:totable"] = "rows.to_dict('records')",
  ["ws.complex"] = "a + 1j * b",
  ["ws.fftfreq"] = "fft.fftfreq(n)",
  ["ws.load"] = "pd.read_csv('rows.csv')",
  ["ws.range"] = "np.arange(1.0, n + 1)",
  ["ws.rfftfreq"] = "fft.rfftfreq(n)",
  ["ws.where"] = "np.where(mask, a, b)",
  ["ws.zeros"] = "np.full(n, 0.0)",
}

---Gives each of some space-separated words to `visit`.
---@param words string
---@param visit fun(word: string)
local function each(words, visit)
  for word in words:gmatch "%S+" do
    visit(word)
  end
end

local dtypes, more = {}, {}
local function add(name, code, peer, types)
  more[#more + 1], dtypes[name] = { name = name, code = code, peer = peer }, types
end

each("abs angle ceil conj cos exp floor imag isfinite isnan log log10 real sin sqrt tan transpose", function(name)
  PEERS["array:" .. name] = ("np.%s(a)"):format(name)
end)
for name, mark in ("lt < le <= gt > ge >= eq == ne !="):gmatch "(%S+) (%S+)" do
  PEERS["array:" .. name] = ("a %s 2"):format(mark)
end
each("minimum maximum", function(name)
  PEERS["array:" .. name] = ("np.%s(a, 2)"):format(name)
end)
each("abs abs2 angle conj eq exp isfinite isnan log mean sqrt sum", function(name)
  dtypes["array:" .. name] = FLOATING
end)
each("argmax argmin max mean median min std sum", function(name)
  local title = "array:" .. name
  PEERS[title] = ("np.%s(a, axis=0)"):format(name)
  add(title .. " rows", ("a:%s{axis = 2}"):format(name), ("np.%s(a, axis=1)"):format(name), dtypes[title])
  add(title .. " whole", ("a:%s()"):format(name), ("np.%s(a)"):format(name), dtypes[title])
end)
each("fft ifft rfft irfft", function(name)
  local title, types = "ws." .. name, name == "rfft" and REAL or name == "fft" and FLOATING or COMPLEX
  PEERS[title], dtypes[title] = ("fft.%s(a, axis=0)"):format(name), types
  add(title .. " rows", title .. "(a)", ("fft.%s(a)"):format(name), types)
  for label, length in pairs(LENGTHS) do
    local peer = ("fft.%s(a.ravel(), %s)"):format(name, length)
    add(title .. " " .. label, ("%s(a:reshape(-1), {n = %s})"):format(title, length), peer, types)
  end
end)
each("a+b a-b a*b a/b a*2 -a a^2 a^b a+b[1]", function(code)
  add("array:" .. code, code, (code:gsub("%^", "**")), FLOATING)
end)
each("a%b a//b a^0.5", function(code)
  add("array:" .. code, code, (code:gsub("%^", "**")))
end)
each("mask&mask mask|mask ~mask", function(code)
  add("array:" .. code, code, code, { "float32" })
end)
add("array:sum mask", "mask:sum()", "mask.sum()", { "float32" })
add("array:copy transposed", "a:transpose():copy()", "a.T.copy()", FLOATING)
add("stream:periodic ffa", "obs:clean():dedisperse(300):periodic{method = 'ffa'}")
add("stream:periodic ffa accel", "obs:clean():dedisperse(300):periodic{method = 'ffa', max_accel_m_s2 = 500}")

---@param title string
---@return string
local function code_of(title)
  local code = SIZED[title] or declare.find(title).example --[[@as string]]
  if title:find "^array:" or title:find "fft$" then
    code = code:gsub("obs:read%(%)", "a"):gsub("^ws%.array%b{}", "a"):gsub("^ws%.fft%b{}", "a")
    return (code:gsub("^ws%.range%b()", "a"))
  end
  return (title:find "^table:" or title == "ws.coincide") and code:gsub("found", "rows") or code
end

local listed, cases = {}, {}
for _, title in ipairs(lists.sorted_names((declare.all()))) do
  listed[#listed + 1] = { name = title, title = title, code = code_of(title), peer = PEERS[title] }
end
for _, case in ipairs(lists.append(listed, more)) do
  local has_array = case.name:find "^array:" or case.code:find "%f[%w_]a%f[^%w_]" and case.peer
  for _, dtype in ipairs(has_array and (dtypes[case.name] or REAL) or { false }) do
    local typed = dtype and { name = case.name .. " " .. dtype, dtype = dtype } or {}
    cases[#cases + 1] = lists.merge(lists.merge({}, case), typed)
  end
end
return lists.sort_by(cases, "name") --[=[@as BenchCase[]]=]
