-- What commands may replace and remove under --out, what killed runs leave, and what --quiet still says.
local lfs = require "lfs"
local support = require "support"

local SEARCH = "search obs.fil --max-dm 200 --out obs"
local NO_ATTRIBUTES = 'require("ws.c.system").set_mark = function() return false end'

local observation

-- A folder with obs.fil, which holds bursts of S/N 30 and 12.
local function new_folder()
  if not observation then
    local path, pulses = support.tmpfile "obs.fil", { { time_s = 1, dm = 100, snr = 30 } }
    pulses[2] = { time_s = 2, dm = 100, snr = 12 }
    ws.simulate { length_s = 3, nchan = 32, tsamp_s = 1e-3, pulses = pulses }:save(path)
    observation = support.read(path)
  end
  local folder = support.tmpdir()
  support.write(folder .. "/obs.fil", observation)
  return folder
end

-- Runs the words of `line` and any further ones quietly, and returns the standard error.
local function run(folder, line, ...)
  local words = { "--quiet", cwd = folder, ... }
  for word in line:gmatch "%S+" do
    words[#words + 1] = word
  end
  local result = support.run(words)
  assert.equal(0, result.status, result.stderr)
  return result.stderr
end

local function listing(folder)
  return (support.exec { "ls", folder, env = { LC_ALL = "C" } }.stdout:gsub("\n", " "):gsub(" $", ""))
end

local function append(path, text)
  return support.read(support.write(path, support.read(path) .. text))
end

describe("a name from --out", function()
  it("is refused before the work if a recording has it", function()
    local folder = new_folder()
    run(folder, SEARCH .. " --export fits")
    ws.open(folder .. "/obs.fil"):save(folder .. "/obs.fits")
    os.remove(folder .. "/obs.csv")
    local before = support.read(folder .. "/obs.fits")
    local result = support.run { "search", "obs.fil", "--out", "obs", "--export", "fits", cwd = folder }
    assert.equal(1, result.status)
    assert.matches("obs.fits: is a recording", result.stderr, 1, true)
    assert.is_false(support.exists(folder .. "/obs.csv"))
    run(folder, SEARCH)
    assert.equal(before, support.read(folder .. "/obs.fits"))
  end)

  local volts
  for line, names in pairs {
    [SEARCH .. " --report --export presto,heimdall,your,fits,fetch"] =
    "obs.csv obs.html obs.singlepulse obs.inf obs.cand obs.your.csv obs.fits obs_00001.h5 obs.run.json",
    ["periodic obs.fil --max-dm 20 --report --out obs"] = "obs.csv obs.html",
    ["fold obs.fil --period-s 0.1 --dm 5 --report --out obs.ar"] = "obs.ar obs.png obs.html",
    ["coherent v.dada --dm 1 --nchan 4 --out v"] = "v.fil",
    ["completeness obs.fil --max-dm 50 --snrs 20 --dms 20 --widths-s 0.002 --count 1 --out obs"] =
    "obs.csv obs.limits.csv obs.bursts.csv obs.png",
    ["batch obs.fil --max-dm 200 --report --export heimdall --out ."] =
    "candidates.csv files.csv report.html groups/001_obs.cand candidates.run.json",
    ["mine.lua --workers 2 --out a.csv"] = "a.csv a_1.npy a_2.npy a.dat a.inf a.sgy a.run.json",
  } do
    it(("spares files made by hand, and can be used again (%s)"):format(line:match "%S+"), function()
      local folder = new_folder()
      volts = volts or support.simulate("v.dada", { "--band", 1400, 16, "--nsamples", 65536 })
      assert(lfs.link(volts, folder .. "/v.dada", true) and lfs.mkdir(folder .. "/groups"))
      support.write(folder .. "/mine.lua", [[
        local opt = ws.params{options = {{"out", "path"}}}
        ws.table{x = {1}}:save(opt.out)
        ws.map({1, 2}, function(i) ws.zeros(i):save("a_" .. i .. ".npy") end)
        ws.open "obs.fil":dedisperse(10):save "a.dat"
        ws.save_segy({samples = ws.zeros{2, 3}}, "a.sgy", {tsamp_s = 0.004})]])
      for name in names:gmatch "%S+" do
        support.write(folder .. "/" .. name, "notes in " .. name)
      end
      local told = run(folder, line)
      local after = listing(folder)
      assert.not_matches("kept", run(folder, line))
      assert.equal(after, listing(folder))
      for name in names:gmatch "%S+" do
        local kept = name:gsub(name:find "json$" and "%.run%.json$" or "%.%w+$", ".kept-1%0")
        assert.equal("notes in " .. name, support.read(folder .. "/" .. kept))
        assert.matches(("warning: %s is not"):format(name), told, 1, true)
        assert.not_matches("^notes", support.read(folder .. "/" .. name))
      end
    end)
  end

  it("spares a result that was edited, even within its size and time", function()
    local folder = new_folder()
    run(folder, SEARCH .. " --export heimdall")
    local path = folder .. "/obs.csv"
    local edited, record = support.read(path):gsub("^time_s", "TIME_S"), append(folder .. "/obs.run.json", "\n")
    local list = append(folder .. "/obs.cand", "# real\n")
    support.exec { "touch", "-r", path, folder .. "/.time" }
    support.exec { "touch", "-r", folder .. "/.time", support.write(path, edited) }
    local told = run(folder, SEARCH)
    assert.matches("obs.csv has been changed", told, 1, true)
    assert.matches("obs.cand is from an earlier run, and is left", told, 1, true)
    assert.equal(edited, support.read(folder .. "/obs.kept-1.csv"))
    assert.equal(record, support.read(folder .. "/obs.kept-1.run.json"))
    assert.equal(list, support.read(folder .. "/obs.cand"))
    append(path, "more")
    run(folder, SEARCH)
    assert.equal(edited, support.read(folder .. "/obs.kept-1.csv"))
    assert.matches("more$", support.read(folder .. "/obs.kept-2.csv"))
  end)

  it("spares another command's result, and its record", function()
    local folder = new_folder()
    run(folder, SEARCH .. " --report")
    local bursts, record = support.read(folder .. "/obs.csv"), support.read(folder .. "/obs.run.json")
    run(folder, "periodic obs.fil --max-dm 20 --out obs")
    local names = "obs.csv obs.fil obs.html obs.kept-1.csv obs.kept-1.csv.run.json "
      .. "obs.rejected.csv obs.rejected.kept-1.csv obs.run.json"
    assert.equal(names, listing(folder))
    assert.equal(bursts, support.read(folder .. "/obs.kept-1.csv"))
    assert.equal(record, support.read(folder .. "/obs.kept-1.csv.run.json"))
    run(folder, "verify obs.run.json")
  end)

  it("is not needed for a record to spare a file of its name", function()
    local folder = support.tmpdir()
    support.write(folder .. "/t.run.json", "{}")
    assert.matches("t.run.json is not a run record", run(folder, "", "-e", 'ws.table{a = {1}}:save "t.csv"'))
    assert.equal("", run(folder, "", "-e", 'ws.table{a = {2}}:save "t.csv"'))
    assert.equal("{}", support.read(folder .. "/t.kept-1.run.json"))
  end)
end)

describe("a second run", function()
  local ALL = " --report --export presto,heimdall,your,fits,fetch"

  for how, words in pairs {
    ["with a record"] = {},
    ["without a record"] = { "--no-record" },
    ["without a record or extended attributes"] = { "--no-record", "-e", NO_ATTRIBUTES },
  } do
    it("removes the first one's stale results and nothing else, " .. how, function()
      local folder = new_folder()
      run(folder, SEARCH .. "_2 --min-snr 20 --export fetch --no-record")
      run(folder, SEARCH .. ALL, table.unpack(words))
      assert(os.rename(folder .. "/obs_00001.h5", folder .. "/obs_best.h5"))
      support.write(folder .. "/obs_00009.h5", "mine")
      assert.is_true(support.exists(folder .. "/obs_00002.h5"))
      assert.equal("", run(folder, SEARCH .. " --min-snr 20 --export fetch", table.unpack(words)))
      local left = "obs.csv obs.fil obs.rejected.csv %sobs_00001.h5 obs_00009.h5 obs_2.csv obs_2.rejected.csv "
        .. "obs_2_00001.h5 obs_best.h5"
      assert.equal(left:format(words[1] and "" or "obs.run.json "), listing(folder))
      assert.is_false(support.exists(folder .. "/.obs.cand.whistler"))
    end)
  end

  it("of a script removes only what it claims, under each name that it wrote to", function()
    local folder = support.tmpdir()
    support.write(folder .. "/mine.lua", [[
      local opt = ws.params{options = {{"out", "path"}, {"n", "integer"}}}
      for beam = 1, 3 do
        ws.claim_outputs(opt.out .. beam, {clears = {"_*.csv"}})
      end
      for _, name in ipairs{"1_%d.csv", "2_%d.csv", "2_%d.npy", opt.n == 1 and "3_%d.csv" or nil} do
        ws.table{x = {1}}:save(opt.out .. name:format(opt.n))
      end]])
    run(folder, "mine.lua --no-record --out b --n 1")
    run(folder, "mine.lua --no-record --out b --n 2")
    assert.equal("b1_2.csv b2_1.npy b2_2.csv b2_2.npy b3_1.csv mine.lua", listing(folder))
  end)

  it("knows results that were copied elsewhere by their record", function()
    local folder, copy = new_folder(), support.tmpdir()
    run(folder, SEARCH .. ALL)
    for name in listing(folder):gmatch "%S+" do
      support.write(copy .. "/" .. name, support.read(folder .. "/" .. name))
    end
    assert.equal("", run(copy, SEARCH))
    assert.equal("obs.csv obs.fil obs.rejected.csv obs.run.json", listing(copy))
  end)

  it("removes nothing if it fails before it has results", function()
    local folder = new_folder()
    run(folder, SEARCH .. " --export heimdall")
    assert.equal(1, support.run { "search", "absent.fil", "--out", "obs", cwd = folder }.status)
    assert.equal("obs.cand obs.csv obs.fil obs.rejected.csv obs.run.json", listing(folder))
  end)

  it("of a batch passes over exports, and removes the files of groups that have gone", function()
    local folder = new_folder()
    run(folder, SEARCH .. " --export fits")
    ws.simulate { length_s = 2, nchan = 16, tsamp_s = 1e-3 }:save(folder .. "/first.fits")
    run(folder, "batch . --max-dm 200 --report --export fits --out night")
    assert.equal("001_first.csv 001_first.fits 002_obs.csv 002_obs.fits", listing(folder .. "/night/groups"))
    os.remove(folder .. "/first.fits")
    support.write(folder .. "/night/groups/notes.txt", "mine")
    run(folder, "batch . --max-dm 200 --out night/")
    assert.equal("001_obs.csv notes.txt", listing(folder .. "/night/groups"))
    local names = "candidates.csv candidates.run.json files.csv groups groups.csv rejected.csv"
    assert.equal(names, listing(folder .. "/night"))
    run(folder, "verify night/candidates.run.json")
    assert.matches("obs.fits is a table", run(folder, "batch obs.fil obs.fits --max-dm 200 --out night"))
  end)
end)

describe("part files", function()
  local SAVE = 'ws.table{a = {1}}:save "t.csv"'

  local function parts(folder)
    return require("ws.c.folders").glob(folder .. "/.whistler-*.part")
  end

  it("stay while their run lives, and go with the next run once it is killed", function()
    local folder = support.tmpdir()
    local code = [[
      ws.save_segy(function()
        os.execute(("'%s' -e '%s' && touch other_ran"):format(os.getenv "WHISTLER", arg[1]))
        os.execute "kill -KILL $PPID"
      end, "long.sgy", {tsamp_s = 0.004})]]
    assert.equal(137, support.run { "-e", code, "--", SAVE, cwd = folder }.status)
    assert.same({ true, 1 }, { support.exists(folder .. "/other_ran"), #parts(folder) })
    run(folder, "", "-e", SAVE)
    assert.same({}, parts(folder))
  end)

  it("from another node, whose locks may not show, go only after a day and if unlocked", function()
    local folder = support.tmpdir()
    local function part(digit, age_s)
      local path = support.write(("%s/.whistler-%s.part"):format(folder, digit:rep(24)), "data")
      assert(lfs.touch(path, os.time() - age_s, os.time() - age_s))
      return path
    end
    local recent, locked = part("1", 23 * 3600), part("2", 25 * 3600)
    part("3", 25 * 3600)
    assert.equal(0, support.exec { "flock", "--shared", locked, support.whistler, "-e", SAVE, cwd = folder }.status)
    assert.same({ recent, locked }, parts(folder))
  end)

  it("that are partial outputs go when their file is complete", function()
    local folder, partials = new_folder(), require "ws.c.partial_output"
    local obs, path = ws.open(folder .. "/obs.fil"), folder .. "/out.fil"
    partials.close(partials.open(obs, path, 32, "stopped"))
    local running, finished = partials.open(obs, path, 32, "running"), partials.open(obs, path, 32, "finished")
    assert.equal(3, select(2, listing(folder):gsub("%.part", "")))
    partials.write(finished, 0, obs.header.nsamp)
    partials.commit(finished, 0)
    assert.equal(1, select(2, listing(folder):gsub("%.part", "")))
    partials.write(running, 0, obs.header.nsamp)
    partials.commit(running, 0)
    assert.equal("obs.fil out.fil", listing(folder))
  end)
end)

describe("--quiet does not hide", function()
  it("an input that grew", function()
    local folder = new_folder()
    local code = 'obs = ws.open "obs.fil" os.execute "truncate --size=+3200 obs.fil" obs:timeseries()'
    local message = ("obs.fil grew from %d to %d bytes"):format(#observation, #observation + 3200)
    assert.matches(message, run(folder, "--no-record", "-e", code), 1, true)
    local typed = support.run { "--quiet", stdin = code .. "\nx = 1\n", cwd = folder }
    assert.equal(1, select(2, typed.stderr:gsub("grew from", "")))
  end)

  it("that workers cannot read an input that grew", function()
    local code = 'obs = ws.open "obs.fil" os.execute "truncate --size=+3200 obs.fil" '
      .. "ws.map({1, 2}, function() return obs.header.nsamp end, {workers = 2, on_failure = 'raise'})"
    local result = support.run { "--quiet", "-e", code, cwd = new_folder() }
    assert.equal(1, result.status)
    assert.matches("obs.fil has changed since it was opened: it has grown", result.stderr)
  end)

  it("sources that were set apart as interference", function()
    local folder, hum = support.tmpdir(), { period_s = 0.02, dm = 0, snr = 100 }
    ws.simulate { length_s = 8, nchan = 32, tsamp_s = 2.5e-4, pulsars = { hum } }:save(folder .. "/hum.fil")
    local told = run(folder, "periodic hum.fil --max-dm 100 --no-clean --out hum")
    assert.matches("warning: %d+ rejected: .*not dispersed %(1%)", told)
  end)

  it("samples that were left out", function()
    local folder = new_folder()
    ws.open(folder .. "/obs.fil"):save(folder .. "/nan.fil", { nbits = 32 })
    support.write(folder .. "/nan.fil", support.read(folder .. "/nan.fil"):sub(1, -5) .. ("<f"):pack(0 / 0))
    assert.matches("warning: 1 bad sample left out", run(folder, "search nan.fil --max-dm 200 --out a"))
  end)

  it("that a run cannot be resumed, or had nothing to resume", function()
    local folder = support.tmpdir()
    local code = "local co = coroutine.create(print) ws.map({1, 2}, function() return co and 1 end)"
    assert.matches("warning: .* cannot be resumed", run(folder, "--workers 1", "-e", code))
    assert.matches("warning: there is no earlier run", run(folder, "--resume", "-e", "ws.map({1, 2}, math.abs)"))
  end)
end)
