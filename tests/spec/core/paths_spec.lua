-- Odd names of files and of sources, through every reader, writer and command, and under several locales.
local every_format = require "support.every_format"
local fixtures = require "support.fixtures"
local format = require "ws.format"
local lfs = require "lfs"
local support = require "support"

-- To cfitsio, a name with these would select an extension, a template or an image's section.
local ODD = "夜 (a)[1]+2 脉冲[SUBINT]"

local function odd_folder()
  local folder = support.tmpfile(ODD)
  assert(lfs.mkdir(folder))
  return folder
end

local locales

-- Turkish has a decimal comma, and an I whose lower case is not i.
local function turkish()
  locales = locales or support.tmpdir()
  local path = locales .. "/tr_TR"
  if not support.exists(path) and support.exec { "localedef", "-i", "tr_TR", "-f", "ISO-8859-9", path }.status ~= 0 then
    support.skip "localedef cannot make a locale: install the package locales"
  end
  return { LOCPATH = locales, LC_ALL = "tr_TR" }
end

local ROUND_TRIP = [=[
local stem, inputs = arg[1], load("return " .. arg[2])()
for _, name in ipairs {"SIGPROC", "PSRFITS", "PRESTO", "PSRDADA", "GUPPI", "VDIF", "Mark 5B"} do
  local stream = ws.open(table.unpack(inputs[name]))
  print(name, stream.header.tsamp_s, stream:read():abs():sum())
end
local obs, volts = ws.open(inputs.SIGPROC[1]), ws.open(inputs.PSRDADA[1])
local function typed(ending, text)
  local file <close> = assert(io.open(stem .. ending, "w"))
  file:write(text)
  return stem .. ending
end
obs = obs:mask(typed(".txt", "1489.5-1490.5 MHZ\n"))
local series = obs:dedisperse(2.5)
for _, case in ipairs {{".FIL", obs}, {".FITS", obs}, {".tim", series}, {".dat", series}, {".dada", volts}} do
  case[2]:save(stem .. case[1])
  local stream = ws.open(stem .. case[1])
  print(case[1], stream.header.tsamp_s, stream.header.dm, stream:read():abs():sum())
end
obs:save(stem .. ".npy")
print(ws.load(stem .. ".npy"):sum())
ws.save_segy({samples = ws.zeros{2, 3} + 0.5}, stem .. ".sgy", {tsamp_s = 0.004})
print(ws.open_segy(stem .. ".sgy"):read().samples:sum())
local found = ws.table{time_s = {0.0205}, dm = {2.5}, snr = {9.5}, width_s = {0.002}}
found:save(stem .. ".csv")
local paths = found:export(stem .. " out", {to = {"presto", "heimdall", "your", "fits"}, obs = obs})
for _, path in ipairs {stem .. ".csv", table.unpack(paths)} do
  local row = not path:find "inf$" and ws.load(path)[1]
  print(path:match "%.%w+$", row and row.dm, row and row.snr)
end
print(ws.load(typed(".tsv", "TIME_S\tID\n1.5\t2\n")):sort "id"[1].time_s, ("%.1f"):format(1.5), "a" < "B")
]=]

describe("every reader and writer takes an odd path,", function()
  local function round_trip(env, first)
    local folder = odd_folder()
    local inputs = format.literal(every_format(folder .. "/" .. ODD)):gsub("Mark 5B =", '["Mark 5B"] =')
    local script = support.write(folder .. "/" .. ODD .. ".lua", (first or "") .. ROUND_TRIP)
    local result = support.run { "--quiet", script, ODD .. " 2", inputs, cwd = folder, env = env }
    assert.same({ 0, "" }, { result.status, result.stderr })
    local written = {}
    for _, ending in ipairs { ".FIL", ".FITS", ".inf", ".dada", ".csv", " out.singlepulse", " out.cand" } do
      written[ending] = support.read(("%s/%s 2%s"):format(folder, ODD, ending))
    end
    return { result.stdout, written }
  end

  local plain

  it("in the C locale", function()
    plain = round_trip { LC_ALL = "C" }
    assert.matches("\nPRESTO\t0.001\t150.0\n", plain[1], 1, true)
    assert.matches("\n.dat\t0.001\t2.5\t", plain[1], 1, true)
    assert.matches("\n.cand\t2.5\t9.5\n.csv\t2.5\t9.5\n.fits\t2.5\t9.5\n1.5\t1.5\tfalse\n", plain[1], 1, true)
  end)

  it("and gives the same in others, even if the script adopts one", function()
    plain = plain or round_trip { LC_ALL = "C" }
    assert.same(plain, round_trip { LC_ALL = "C.UTF-8" })
    assert.same(plain, round_trip(turkish()))
    local adopt = 'assert(os.setlocale "" == "tr_TR" and os.date("!%B", 0) == "Ocak")'
    assert.same(plain, round_trip(turkish(), adopt))
  end)
end)

describe("every command", function()
  local SOURCE = '=1+1;=2<b id="x">&'
  local FILE = "=3 <b id=y>" .. ODD

  local function assert_no_formula(text)
    for cell in text:gmatch "[^,;\t\n]+" do
      assert(not cell:find '^"*[=+@]', cell)
    end
  end

  it("takes odd paths under a decimal comma, and lets no name become markup or a formula", function()
    local folder, env = odd_folder(), turkish()
    local bursts = {}
    for i = 1, 15 do
      bursts[i] = { time_s = 0.25 * i, dm = 100, snr = 12 }
    end
    bursts[7].snr = 30
    local sky = { format = "fits", nchan = 16, width_mhz = 16, nsamp = 4000, bursts = bursts }
    sky.path, sky.header = ("%s/%s.fits"):format(folder, FILE), { SRC_NAME = SOURCE }
    fixtures.observation(sky)
    local input, volts = FILE .. ".fits", every_format(folder .. "/" .. ODD).PSRDADA[1]
    local function typed(ending, text)
      support.write(folder .. "/" .. ODD .. ending, text)
      return ODD .. ending
    end
    local mask, zaps = typed(".txt", "1499.5-1500.5\n"), typed(".zaplist", "50.5 0.1\n")
    local pulsars = typed(".csv", ('name,period_s,dm\n"%s",0.25,100\n'):format(SOURCE:gsub('"', '""')))
    local par = typed(".par", "PSRJ <b>\nRAJ 05:34:30\nDECJ 22:00:00\nF0 4.0\nDM 100\n")
    local function out(name)
      return ("%s %s"):format(ODD, name)
    end
    local exports = "presto,heimdall,your,fits"
    for _, command in ipairs {
      { "info", input },
      { "search", input, "--max-dm", 150, "--min-snr", 13, "--mask", mask, "--report",
        "--export", exports, "--out", out "s" },
      { "verify", out "s.run.json" },
      { "diff", out "s.run.json", out "s.run.json" },
      { "batch", typed(".lst", input .. "\n"), "--max-dm", 150, "--min-snr", 13, "--report", "--out", out "b" },
      { "periodic", input, "--max-dm", 150, "--zaplist", zaps, "--catalogue", pulsars,
        "--folds", 1, "--report", "--out", out "p" },
      { "fold", input, "--par", par, "--report", "--out", out "f" },
      { "coherent", volts, "--dm", 0, "--nchan", 2, "--tsamp-s", 2.5e-7, "--out", out "c" },
      { "completeness", input, "--max-dm", 50, "--snrs", 20, "--dms", 20, "--widths-s", 0.002,
        "--count", 1, "--out", out "i" },
      { "submit", "--dry-run", "search", input, "--out", out "j" },
      { "-e", ("ws.open(%q):plot(%q)"):format(input, out "w.svg") },
    } do
      command.cwd, command.env = folder, env
      local result = support.run(command)
      assert.equal(0, result.status, command[1] .. ": " .. result.stderr)
    end
    local counts = { html = 0, svg = 0, csv = 0 }
    for path in support.exec { "find", folder, "-type", "f", "-newer", folder .. "/" .. par }.stdout:gmatch "[^\n]+" do
      local ending = path:match "%w*$"
      local text = counts[ending] and support.read(path)
      if ending == "csv" then
        assert_no_formula(text)
      elseif text then
        assert(not text:find "<b[ >]", path)
        assert(ending == "svg" or text:find("&lt;b", 1, true), path)
      end
      counts[ending] = text and counts[ending] + 1
    end
    assert.same({ 4, 1 }, { counts.html, counts.svg })
    assert.matches(",\"'=1+1;'=2<b", support.read(folder .. "/" .. out "p.csv"), 1, true)
    assert.matches("'=3 <b", support.read(folder .. "/" .. out "b/candidates.csv"), 1, true)
  end)
end)
