-- Journals that whistler 0.1.0 wrote before it was stopped.
local lfs = require "lfs"
local support = require "support"

local STORED = "tests/data/journals-0.1.0/"

local function copy(name, path)
  support.write(path, support.read(STORED .. name))
end

describe("a journal of 0.1.0", function()
  local function killed_sweep()
    local folder = support.tmpdir()
    copy("sweep.lua.txt", folder .. "/sweep.lua")
    copy("sweep.journal", folder .. "/.whistler-dc18acdc61b9945c.journal")
    copy("sweep.journal-wal", folder .. "/.whistler-dc18acdc61b9945c.journal-wal")
    return folder, { "sweep.lua", "--workers", 1, "--device", "cpu", "--resume", cwd = folder }
  end

  it("gives a killed sweep its results and warnings, and only the rest is run", function()
    local folder, words = killed_sweep()
    local result = support.run(words)
    assert.same({ 0, "sweep\t5\nsweep\t6\n" }, { result.status, result.stdout }, result.stderr)
    assert.matches("ramp of 2.*ramp of 3.*resuming: 4 of 6", result.stderr)
    local t = ws.load(folder .. "/sweep.csv")
    for i, text in ipairs { "x", "y", "xx", "yy", "xxx", "yyy" } do
      assert.same({ text, 6 * #text, 16 }, { t[i].text, t[i].sum, t[i].nchan })
    end
  end)

  it("is refused for another script", function()
    local folder, words = killed_sweep()
    support.write(folder .. "/sweep.lua", support.read(folder .. "/sweep.lua") .. "print()")
    assert.matches("cannot resume from .* the recipe or whistler has changed", support.run(words).stderr)
  end)

  -- Its tasks are known by their files' paths, sizes and times. It has searched a.fil, which held a burst at 0.5 s.
  -- Here that file is noise, so only the journal can give the burst.
  it("gives an interrupted batch its finished group", function()
    local folder = "/tmp/whistler-batch-0.1.0"
    assert(support.exec { "mkdir", "-p", folder .. "/results" }.status == 0)
    finally(function() support.exec { "rm", "-r", folder } end)
    for name, options in pairs { a = { 4096 }, b = { 32768, "--burst", 2, 40, 2, 20 } } do
      local made = support.simulate("made.fil", { "--preset", "small", "--nsamples", table.unpack(options) })
      assert(lfs.touch(support.write(("%s/%s.fil"):format(folder, name), support.read(made)), 1700000000))
    end
    copy("batch.journal", folder .. "/results/.journal")
    local result = support.run { "batch", "a.fil", "b.fil", "--max-dm=50", "--out=results", "--resume", cwd = folder }
    assert.equal(0, result.status, result.stderr)
    assert.matches("resuming: 1 of 2", result.stderr)
    local found = ws.load(folder .. "/results/candidates.csv"):sort "time_s"
    assert.same({ "a.fil", 0.500104564, 22.2382 }, { found[1].file, found[1].time_s, found[1].snr })
    assert.near(2, found[2].time_s, 0.002)
  end)
end)
