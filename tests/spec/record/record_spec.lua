local fixtures = require "support.fixtures"
local records = require "support.records"
local support = require "support"

local run, says = records.run, records.says

local function searched(...)
  local folder = records.folder()
  run(folder, { "search", "sky.fil", "--max-dm", 200, "--out", "a", ... })
  return folder
end

describe("a run's record", function()
  it("says what was run, on what, and what came of it", function()
    local folder = searched("--device", "cpu")
    local record = records.read(folder .. "/a.run.json")
    assert.same({ 1, ws.version(), 0 }, { record.version, record.whistler, record.status })
    assert.equal("whistler " .. record.whistler .. "\n", run(folder, { "--version" }))
    assert.equal(run(folder, { "recipes", "search" }), record.recipe.text)
    assert.same({ 200, 7 }, { record.options.max_dm, record.options.min_snr })
    local size, search = #support.read(folder .. "/sky.fil"), record.searches[1]
    assert.same({ 1, size, { 0, size } }, { #record.inputs, record.inputs[1].bytes, record.inputs[1].ranges })
    assert.equal(support.read(folder .. "/a.csv"), record.outputs[1].text)
    assert.same({ 3, "clean", "dedisperse" }, { #search.stages, search.stages[2].stage, search.stages[3].stage })
    assert.equal(1 / 2.41e-4, search.plan.options.dispersion_constant)
    assert.same({ 1, search.plan.trials }, { #record.searches, search.coverage.trials })
    assert.equal("cpu", record.devices[1].device)
  end)

  it("is not written without results, or when it is declined", function()
    local folder = searched "--no-record"
    run(folder, { "info", "sky.fil" })
    assert.equal("a.csv\na.rejected.csv\nsky.fil\n", support.exec { "ls", "-A", folder }.stdout)
  end)

  it("hashes only a slice of a huge file, and the same on any threads and workers", function()
    local folder, inputs = records.folder(), {}
    support.exec { "truncate", "--size=+500G", folder .. "/sky.fil" }
    local code = [[
      obs = ws.open "sky.fil"
      sums = ws.map({0.1, 0.3, 0.2, 9000}, function(t) return obs:slice{from_s = t, to_s = t + 0.35}:read():sum() end)
      ws.table{sum = sums}:save "sums.csv"]]
    for workers = 1, 2 do
      run(folder, { "-e", code, "--workers", workers, "--threads", 2 * workers - 1 })
      inputs[workers] = records.read(folder .. "/sums.run.json").inputs
    end
    assert.same(inputs[1], inputs[2])
    assert.is_true(inputs[1][1].hashed_bytes < 4 << 20 and inputs[1][1].bytes > 500 << 30)
    says(run(folder, { "verify", "sums.run.json" }), "identical")
  end)

  it("holds modules, and the files that Lua and tasks read and write", function()
    local folder = records.folder()
    support.write(folder .. "/helper.lua", "return {scale = 3} -- caf\233")
    support.write(folder .. "/late.lua", "return 10")
    support.write(folder .. "/numbers.txt", "4\n")
    support.write(folder .. "/recipe.lua", [[
      local scale = require("helper").scale * io.open("numbers.txt"):read "n"
      ws.map({1, 2}, function(i) ws.table{x = {i * scale * require "late"}}:save("part" .. i .. ".csv") end)
      io.open("total.txt", "w"):write(ws.load("part1.csv")[1].x + ws.load("part2.csv")[1].x)]])
    run(folder, { "recipe.lua", "--workers", 2 })
    local record = records.read(folder .. "/part1.run.json")
    assert.same({ 1, 3, 2 }, { #record.inputs, #record.outputs, #record.recipe.modules })
    assert.equal("360", support.read(folder .. "/total.txt"))
    for _, name in ipairs { "helper.lua", "late.lua", "recipe.lua" } do
      os.remove(folder .. "/" .. name)
    end
    says(run(folder, { "verify", "part1.run.json", "--workers", 2 }), "identical")
  end)

  it("covers the tasks that a resumed run does not repeat", function()
    support.slow()
    local folder = records.folder()
    local code = [[
      sums = ws.map({0.1, 1.2, 0.6}, function(t, i)
        assert(i ~= 3 or not os.getenv "BREAK")
        print("ran " .. i)
        return ws.open "sky.fil":slice{from_s = t, to_s = t + 0.1}:read():sum() + math.random()
      end, {on_failure = "raise"})
      ws.table{sum = sums}:save "sums.csv"]]
    support.exec { "truncate", "--size=+1G", folder .. "/sky.fil" }
    run(folder, { "-e", code, "--workers", 1 })
    local whole = records.read(folder .. "/sums.run.json")
    run(folder, { "-e", code, "--workers", 2, env = { BREAK = "1" }, status = 1 })
    assert.equal("ran 3\n", run(folder, { "-e", code, "--workers", 1, "--resume" }))
    local resumed = records.read(folder .. "/sums.run.json")
    assert.same({ whole.inputs, whole.outputs }, { resumed.inputs, resumed.outputs })
  end)

  it("is written for a run that fails or exits after writing", function()
    local folder = records.folder()
    run(folder, { "-e", 'ws.table{x = {1}}:save "a.csv"; error "later"', status = 1 })
    run(folder, { "-e", 'ws.table{x = {1}}:save "b.csv"; os.exit(3)', status = 3 })
    says(records.read(folder .. "/a.run.json").error, "later")
    says(run(folder, { "verify", "a.run.json", "b.run.json" }), "identical.*status 1.*identical.*status 3")
  end)

  it("follows each line at the prompt that writes", function()
    local folder = records.folder()
    local typed = 'obs = ws.open "sky.fil"\nobs:nothing()\nobs:save "a.fil"\nobs:save "b.fil"\nobs:save "a.npy"\n'
    run(folder, { stdin = typed, status = 1 })
    assert.equal(2, #records.read(folder .. "/a.run.json").outputs)
    says(run(folder, { "verify", "a.run.json", "b.run.json" }), "^a.run.json: identical\nb.run.json: identical\n$")
  end)

  it("holds, at the prompt, the lines that its result depends on and no others", function()
    local folder = records.folder()
    support.write(folder .. "/swordfish.csv", "x\n1\n")
    support.write(folder .. "/swordfish.lua", "return 1")
    support.write(folder .. "/helper.lua", "return {scaled = function(x) return x * factor end}")
    support.write(folder .. "/more.lua", "more = base + 1")
    -- Every line that must be left out says swordfish.
    local session = [[
      password = "swordfish"
      dm = "swordfish"
      dm = 100
      ws.warn(ws.load "swordfish.csv".columns[1] .. require "swordfish" .. "swordfish")
      obs = ws.open "sky.fil"
      print(obs:slice{to_s = 0.1}:read():sum(), "swordfish", os.time())
      config = {inner = {n = 1}}
      alias = config.inner
      alias.n = 2
      print(config.inner.n, "swordfish")
      a = ws.zeros{4}
      view = a:slice{from = 2}
      copy = a * 2; copy[1] = #"swordfish"
      view[1] = 7
      print(a:sum(), "swordfish")
      do local n = 0; function bump() n = n + 1 end; function count() return n end end
      bump()
      count(), "swordfish"
      function late() return offset end
      offset = 3
      math.random()
      factor, base = 5, 6
      first = require "helper"
      dofile "more.lua"
      list = {}
      for i = 1, 3 do list[i] = assert(i < 3 and i) end
      error "swordfish"
      ws.table{x = {11}}:save "between.csv"
      ws.table{swordfish = {1}}:save "other.csv"
      ws.define{name = "stream:length", run = function(stream) return stream.header.nsamp end}
      word = ("a b"):gmatch "%a"
      word()
      6 * 7
      row = {dm = dm, n = config.inner.n, sum = a:sum(), count = count(), late = late(), last = _, more = more,
        scaled = require "helper".scaled(2), listed = #list, x = ws.load "between.csv"[1].x,
        length = obs:length(), word = word(), draw = math.random()}
      ws.table{row}:save "t.csv"
    ]]
    run(folder, { stdin = session, status = 1 })
    says(support.read(folder .. "/t.csv"), "\n1,100,0%.%d+,42,3,4096,2,7,2,10,7.0,b,11\n")
    local text = support.read(folder .. "/t.run.json")
    assert.is_nil(text:find "swordfish", text)
    for _, name in ipairs { "swordfish.csv", "between.csv", "helper.lua", "more.lua" } do
      os.remove(folder .. "/" .. name)
    end
    assert.equal("t.run.json: identical\n", run(folder, { "verify", "t.run.json" }))
  end)

  it("follows a file that is written over several lines at the prompt", function()
    local folder = support.tmpdir()
    local typed = [[
      f = io.open("x.txt", "w")
      f:write "a,b\n"
      f:write "1,2\n"
      f:close()
      ws.load "x.txt":save "y.csv"]]
    run(folder, { stdin = typed })
    says(run(folder, { "verify", "x.run.json", "y.run.json" }), "^x.run.json: identical\ny.run.json: identical\n$")
  end)

  it("holds no home folder, under either of its names, and verifies from another", function()
    local real, link, other = records.folder(), support.tmpdir() .. "/alice", support.tmpdir()
    support.exec { "ln", "-s", real, link }
    local code = [[
      obs = ws.open "~/sky.fil"
      ws.warn(arg[1])
      ws.table{file = {obs.description[1].files[1].path}, named = {arg[1]}, n = {obs.header.nsamp}}:save "~/a.csv"]]
    run(real, { "-e", code, "--", link .. "/sky.fil", env = { HOME = link } })
    local text = support.read(real .. "/a.run.json")
    assert.is_nil(text:find(real, 1, true) or text:find(link, 1, true), text)
    says(run("/", { "verify", real .. "/a.run.json", env = { HOME = link } }), ": identical")
    says(run("/", { "verify", real .. "/a.run.json", env = { HOME = other } }), ": equivalent")
    support.write(real .. "/a.run.json", (text:gsub(",4096", ",4097")))
    says(run("/", { "verify", real .. "/a.run.json", status = 1 }), "copy of a.csv has changed")
  end)

  it("keeps an earlier record of the same name whose results remain", function()
    local folder = records.folder()
    run(folder, { "-e", 'ws.open "sky.fil":save "crab.fil"' })
    run(folder, { "-e", 'ws.table{n = {ws.open "crab.fil".header.nsamp}}:save "crab.csv"' })
    says(run(folder, { "verify", "crab.fil.run.json", "crab.run.json" }), "identical.*identical")
  end)
end)

describe("a run", function()
  it("never replaces what it read, in any process, but may replace what it wrote", function()
    for _, words in ipairs { { "--workers", 1 }, { "--workers", 2, "--no-record" } } do
      local folder = support.tmpdir()
      for _, name in ipairs { "a", "b", "c", "d", "e" } do
        support.write(("%s/%s.csv"):format(folder, name), "x\n7\n")
      end
      local code = [[
        local function save(name) return (pcall(function() ws.table{x = {1}}:save(name .. ".csv") end)) end
        local function read(name) return #ws.load(name .. ".csv") end
        read "a" read "d" io.lines "e.csv"()
        ws.map({"b", "c"}, function(name) return name == "b" and read(name) or save(name) end)
        read "c" os.remove "d.csv"
        print(save "a", save "b", save "c", save "d", save "e", table.unpack(ws.map({"a", "b", "c"}, save)))]]
      local printed = run(folder, { "-e", code, table.unpack(words) })
      assert.equal("false false true true false false false true", (printed:match "[^\n]*":gsub("%s", " ")))
      assert.equal(not words[3], printed:find "d.csv was read and then replaced" ~= nil)
      assert.equal("x\n7\n", support.read(folder .. "/b.csv"))
    end
  end)

  it("gives Lua's own errors as Lua would, in the sandbox too", function()
    local folder = support.tmpdir()
    support.write(folder .. "/bad.lua", "x = = 1")
    local code = [[
      for _, call in ipairs{"io.lines 'none'", "io.open()", "io.open('x', 'zz')", "os.time(5)", "load{}", "io.write{}",
        "setmetatable(1, {})", "require 'bad'", "dofile 'bad.lua'", "dofile 'none.lua'"} do
        print((select(2, pcall(load(call)))))
      end]]
    for _, flag in ipairs { "--record", "--sandbox" } do
      local printed = run(folder, { flag, "-e", code })
      says(printed, "none.*#2 to 'open'.*'time'.*'load'.*'write'.*'setmetatable'.*bad.lua:1.*bad.lua:1.*none.lua")
      assert.is_nil(printed:find "whistler/", printed)
    end
  end)
end)

describe("math.random", function()
  local CODE = [[
    local function draws() return ws.map({1, 2, 3}, function() return math.random(0) end) end
    local a, b, c = draws(), math.random(0), draws()
    math.randomseed(5)
    print(a[1], a[2], a[3], b, c[1], c[2], c[3], draws()[1], math.random(0))]]

  it("repeats on any number of workers, and gives each task and seed draws of its own", function()
    local printed, seen = run(".", { "-e", CODE, "--workers", 1 }), {}
    assert.equal(printed, run(".", { "-e", CODE, "--workers", 3 }))
    for number in printed:gmatch "%S+" do
      assert.is_nil(seen[number])
      seen[number] = true
    end
  end)

  it("is uniform over Lua's ranges", function()
    local counts, sum = { 0, 0, 0, 0, 0, 0 }, 0
    math.randomseed(1)
    for _ = 1, 60000 do
      local face = math.random(-2, 3) + 3
      counts[face], sum = counts[face] + 1, sum + math.random()
    end
    for _, count in ipairs(counts) do
      assert.near(10000, count, 450) -- 5 sigma
    end
    assert.near(0.5, sum / 60000, 0.006)
    assert.same({ 1, 7 }, { math.random(1), math.random(7, 7) })
    assert.is_false(pcall(math.random, 2, 1))
  end)

  it("repeats in a rerun, even seeded from the clock", function()
    support.slow()
    local folder = records.folder()
    run(folder, { "-e", 'math.randomseed(os.time()); ws.table{x = {math.random()}}:save "a.csv"' })
    support.exec { "sleep", 1 }
    says(run(folder, { "verify", "a.run.json" }), "identical")
  end)
end)

describe("verify", function()
  support.each_device(function(device, it)
    it("finds a run identical from another folder, after its files have moved", function()
      local folder, data = searched("--device", device), support.tmpdir()
      local sent = support.tmpfile "\u{8108}\u{51b2} [1].run.json"
      says(run("/", { "verify", folder .. "/a.run.json", "--device", "cpu" }), ": identical\n")
      os.rename(folder .. "/sky.fil", data .. "/sky.fil")
      os.rename(folder .. "/a.run.json", sent)
      says(run("/", { "verify", sent, status = 1 }), "sky.fil is missing.*%-%-data")
      local scratch = support.tmpdir()
      says(run("/", { "verify", sent, "--data", data, "--device", "cpu", env = { TMPDIR = scratch } }), ": identical\n")
      assert.equal("", support.exec { "ls", "-A", scratch }.stdout)
    end)
  end)

  it("follows the links and the home folder by which inputs were named", function()
    support.slow()
    local folder = records.folder()
    support.exec { "ln", "-s", "sky.fil", folder .. "/link.fil" }
    support.write(folder .. "/mask.txt", "1300-1310\n")
    run(folder, { "-e", 'ws.open "link.fil":mask "~/mask.txt":save "~/a.fil"', env = { HOME = folder } })
    says(run("/", { "verify", folder .. "/a.run.json" }), "identical")
  end)

  it("finds figures identical, whenever they were drawn", function()
    support.slow()
    local folder = records.folder()
    run(folder, { "-e", 'ws.table{x = {1, 2}, y = {3, 5}}:plot "a.pdf"' })
    assert.is_nil(support.read(folder .. "/a.pdf"):find "CreationDate")
    says(run(folder, { "verify", "a.run.json" }), "identical")
  end)

  it("names one changed byte of an input or an output", function()
    local folder = searched()
    for name, offsets in pairs { ["sky.fil"] = { 30, 700001 }, ["a.csv"] = { 130 } } do
      for _, offset in ipairs(offsets) do
        records.flip_byte(folder .. "/" .. name, offset)
        local printed = run(folder, { "verify", "a.run.json", status = 1 })
        says(printed, ("different\n.*%s has changed.*within bytes %d to"):format(name, offset // 4096 * 4096))
        records.flip_byte(folder .. "/" .. name, offset)
      end
    end
  end)

  it("covers the headers that cfitsio reads", function()
    support.slow()
    local path = fixtures.observation { format = "fits", nchan = 16, nsamp = 1000, bursts = {} }
    local folder, text = path:match "^(.*)/", support.read(path)
    local at = text:find "END     " - 1
    support.write(path, text:sub(1, at) .. ("%-80s"):format "COMMENT x":rep(36 * 500) .. text:sub(at + 1))
    run(folder, { "-e", ("ws.table{n = {ws.open(%q).header.nchan}}:save 'a.csv'"):format(path) })
    records.flip_byte(path, at + 80 * 9000 + 8)
    says(run(folder, { "verify", "a.run.json", status = 1 }), "fits has changed: within")
  end)

  it("names the candidates that other data gain and lose", function()
    local folder = searched()
    local other = support.simulate("sky.fil", fixtures.with(records.SKY, { [8] = 0.5 }))
    local printed = run(folder, { "verify", "a.run.json", "--data", other:match "^(.*)/", status = 1 })
    says(printed, "1 gained, 1 lost, 0 moved\n +gained +time_s 0%.[45].*lost +time_s [01]%.[09]")
  end)

  it("names another version, and refuses a newer or damaged record", function()
    local folder = records.folder()
    run(folder, { "-e", 'ws.table{x = {1}}:save "a.csv"' })
    local path, text = folder .. "/a.run.json", support.read(folder .. "/a.run.json")
    local cases = {
      { '"whistler":"[^"]*"', '"whistler":"0.0.1"', "identical\n  version of whistler: 0.0.1, then", 0 },
      { '"version":1', '"version":2', "a.run.json is a record of version 2, from a newer whistler", 1 },
      { '"inputs":%[%]', '"inputs":[{"path":7}]', "a.run.json is damaged: its inputs/1/", 1 },
      { '"outputs".*', "", "a.run.json is not a run record", 1 },
      { ".*", ("["):rep(300000), "a.run.json is not a run record", 1 },
    }
    for _, case in ipairs(cases) do
      support.write(path, (text:gsub(case[1], case[2], 1)))
      says(run(folder, { "verify", "a.run.json", status = case[4] }), case[3])
    end
  end)

  it("verifies the record that version 0.1.0 wrote", function()
    local printed = run(".", { "verify", "tests/data/search-0.1.0.run.json", "--data", records.kept_input() })
    assert.is_nil(printed:find "different")
    says(records.read("tests/data/search-0.1.0.run.json").outputs[1].text, "\n1%.9998%d*,101%.")
  end)

  it("reruns a pulsar search of version 0.1.0 that borrows an option, and compares its booleans", function()
    local printed = support.run { "verify", "tests/data/periodic-0.1.0.run.json" }.stdout
    says(printed, "candidates: 0 gained, 0 lost")
  end)

  it("verifies on the CPU a record of examples/publish.lua that version 0.1.0 made on an H100", function()
    local printed = run(".", { "verify", "tests/data/gpu-0.1.0.run.json", "--device", "cpu" })
    assert.is_nil(printed:find "different")
    says(printed, "H100")
  end)

  it("verifies what each command writes", function()
    support.slow()
    local folder = records.folder()
    -- These write no file, or only a copy.
    local tried = { info = true, devices = true, recipes = true, verify = true, diff = true, period = true }
    tried.replay, tried.jupyter = true, true
    local volts = support.simulate("v.dada", { "--band", 1400, 4, "--nsamples", 1 << 19, "--impulse", 0.05, 20, 400 })
    local commands = {
      { "search", "sky.fil", "--max-dm", 200, "--report" },
      { "batch", "*.fil", "--max-dm", 200, "--report", "--export", "presto,heimdall,your,fetch,fits" },
      { "measure", "sky.fil", "--candidates", "by_search.csv", "--sefd-jy", 9, "--export", "h5,ar" },
      { "review", "by_search.csv" },
      { "periodic", "sky.fil", "--max-dm", 20, "--max-period-s", 0.2, "--report" },
      { "fold", "sky.fil", "--period-s", 0.05, "--dm", 100 },
      { "toas", "by_fold.ar", "--template", "by_fold.ar", "--site", "GBT" },
      { "coherent", volts, "--dm", 20, "--nchan", 8, "--tsamp-s", 16e-6 },
      { "completeness", "sky.fil", "--max-dm", 200, "--dms", 50, "--widths-s", 0.004, "--snrs", "6,20", "--count", 4 },
    }
    for _, words in ipairs(commands) do
      local name = words[1]
      tried[name] = true
      words.env = { HOME = folder }
      run(folder, table.move({ "--out", "by_" .. name }, 1, 2, #words + 1, words))
      local within = name == "batch" and "/candidates" or name == "review" and "/index" or ""
      local path = ("%s/by_%s%s.run.json"):format(folder, name, within)
      assert.is_nil(support.read(path):find(folder, 1, true))
      says(run("/", { "verify", path, "--workers", 2, env = words.env }), "json: identical")
      run("/", { "verify", path, env = { HOME = "/home/another" } })
    end
    for _, recipe in ipairs(ws.recipe()) do
      assert.is_true(tried[recipe.name] or recipe.name == "submit", recipe.name)
    end
  end)
end)

describe("diff", function()
  it("compares runs under other names, and gives the options that differ", function()
    local folder = searched()
    run(folder, { "search", "sky.fil", "--max-dm", 200, "--out", "b", "--threads", 1 })
    run(folder, { "search", "sky.fil", "--max-dm", 200, "--out", "c", "--min-snr", 100 })
    says(run(folder, { "diff", "a.run.json", "b.run.json" }), "identical\n$")
    os.remove(folder .. "/a.csv")
    says(run(folder, { "diff", "a.run.json", "c.run.json", status = 1 }), "min_snr: 7, then 100.*0 gained, 1 lost")
    run(folder, { "diff", "a.run.json", status = 2 })
  end)

  it("finds exports equivalent whatever their names and folders, from the records alone", function()
    support.slow()
    local first, second = records.folder(), records.folder()
    for name, folder in pairs { a = first, other = second } do
      run(folder, { "search", "sky.fil", "--max-dm", 200, "--out", name, "--export", "presto,your,heimdall" })
      os.remove(("%s/%s.inf"):format(folder, name))
    end
    says(run(first, { "diff", "a.run.json", second .. "/other.run.json" }), "equivalent")
    run(first, { "search", "sky.fil", "--max-dm", 200, "--out", "c", "--export", "heimdall", "--min-snr", 100 })
    os.remove(first .. "/a.cand")
    says(run(first, { "diff", "a.run.json", "c.run.json", status = 1 }), "a.cand: candidates: 0 gained, 1 lost")
  end)

  -- The verdict on two values of `x` in code that saves a file.
  local function judge(code, first, second, remove)
    local folder = support.tmpdir()
    for name, x in pairs { a = first, b = second } do
      local options = "ws.params{options = {{'min_snr', 'number', default = 7}}}"
      run(folder, { "-e", ("%s; name, x = %q, %s; %s"):format(options, name, x, code) })
    end
    os.remove(folder .. "/" .. (remove or "nothing"))
    local comparison = ws.diff(folder .. "/a.run.json", folder .. "/b.run.json")
    return comparison.verdict, comparison.candidates
  end

  local function changes(base, rows)
    local code = "for _, row in ipairs(x) do for k, v in pairs(%s) do row[k] = row[k] or v end end "
      .. "ws.table(x):save(name .. '.csv')"
    local verdict, candidates = judge(code:format(base), "{{}}", rows)
    return verdict .. " " .. table.concat(candidates.change, " ")
  end

  it("holds bursts and pulsars to the stated tolerance", function()
    local burst = "{time_s = 2.0, dm = 300.0, snr = 20.0, width_s = 0.004, freq_lo_mhz = 1200, freq_hi_mhz = 1500}"
    assert.equal("equivalent ", changes(burst, "{{snr = 20.19, time_s = 2.0003}, {time_s = 3.0, snr = 7.05}}"))
    assert.equal("different gained", changes(burst, "{{}, {time_s = 3.0, snr = 7.1}}"))
    assert.equal("different moved", changes(burst, "{{snr = 20.3}}"))
    assert.equal("different moved", changes(burst, "{{dm = 302.0}}"))
    assert.equal("different gained lost", changes(burst, "{{time_s = 2.1}}"))
    local pulsar = "{period_s = 0.1, dm = 30.0, accel_m_s2 = 0.0, snr = 20.0}"
    assert.equal("equivalent ", changes(pulsar, "{{period_s = 0.100001, snr = 19.9}}"))
    assert.equal("different moved", changes(pulsar, "{{accel_m_s2 = 5.0}}"))
    assert.equal("different gained lost", changes(pulsar, "{{period_s = 0.2}}"))
  end)

  it("holds filterbanks and archives to it", function()
    support.slow()
    local sky = "sky = ws.simulate{length_s = 1, nchan = 16, nbits = 32, "
      .. "pulses = {{time_s = 0.5, dm = 0, width_s = 0.01, snr = x}}}; "
    for _, saving in ipairs { "sky:save(name .. '.fil')", "sky:fold{period_s = 0.1, dm = 0}:save(name .. '.ar')" } do
      assert.same({ "equivalent", "different" }, { judge(sky .. saving, 50, 50.001), (judge(sky .. saving, 50, 70)) })
    end
  end)

  it("judges each number by its own size, however large its neighbours", function()
    for _, code in ipairs {
      "ws.table{fraction = {1.0, x}}:save(name .. '.csv')",
      "ws.table{mjd_error = {x}}:save(name .. '.csv')",
      "ws.table{time_s = {1, 5}, dm = {9, 9}, snr = {9, 9}, width_s = {1, 1}, chance = {1, x}}:save(name .. '.csv')",
      "ws.array{1, x}:save(name .. '.npy')",
    } do
      assert.same({ "different", "equivalent" }, { judge(code, 1e-30, 1e-12), (judge(code, 1e-30, 1.00001e-30)) })
    end
    assert.equal("different", judge("ws.array{1, x}:save(name .. '.npy')", 1e-30, 1e-7, "a.npy"))
    assert.equal("different moved", changes("{period_s = 1000.0, dm = 30.0, snr = 20.0}", "{{period_s = 1500.0}}"))
    assert.equal("different moved", changes("{time_s = 2.0, dm = 9.0, snr = 20.0, width_s = 1.0}", "{{dm = 18.0}}"))
  end)

  it("allows for the rounding of single-precision FFTs, which swamps the values nearest to zero", function()
    local signal = "s = ws.array(ws.simulate{length_s = 20, nchan = 1, nbits = 32, tsamp_s = 0.001}:read(), "
      .. "{dtype = 'float32'}):reshape{-1}; s = s - s:mean(); "
      .. "tone = (ws.range(0, 4095) * (math.pi / 8)):sin():copy{dtype = 'float32'}; "
      .. "function trip(a) return ws.ifft(ws.fft(a * x)):real() / x end; "
    for _, code in ipairs {
      "trip(s):save(name .. '.npy')",
      "trip(s):copy{dtype = 'float64'}:save(name .. '.npy')",
      "ws.fft(trip(s)):save(name .. '.npy')",
      "ws.fft(trip(tone)):abs():save(name .. '.npy')",
      "ws.table{signal = trip(s), power = ws.fft(trip(s + 1)):abs2()}:save(name .. '.csv')",
    } do
      assert.equal("equivalent", (judge(signal .. code, 1.0, 1.1)), code)
    end
    for _, saving in ipairs { "s:save(name .. '.npy')", "ws.table{s = s}:save(name .. '.csv')" } do
      assert.equal("different", (judge(signal .. "s[7] = x; " .. saving, 1e-30, 1e-7)))
    end
    assert.equal("different", (judge("ws.array{29.9, -x}:save(name .. '.npy')", 3e-10, 4e-10)))
  end)

  it("holds other tables and samples to it, with or without the first file", function()
    support.slow()
    local cells = "ws.table{n = {3}, mean = {x}}:save(name .. '.csv')"
    assert.same({ "equivalent", "different" }, { judge(cells, 1.0, 1.00001), (judge(cells, 1.0, 1.001)) })
    local array = "(ws.range(1, 5000) * x):save(name .. '.npy')"
    for _, remove in ipairs { "nothing", "a.npy" } do
      assert.same({ "equivalent", "different" }, { judge(array, 1, 1.00001, remove), (judge(array, 1, 1.001, remove)) })
    end
  end)
end)
