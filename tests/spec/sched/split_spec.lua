-- One long observation gives the same output in one process, on workers, over MPI, and after a kill.
local long = require "support.long"
local pieces = require "ws.search.pieces"
local pulses = require "ws.search.pulses"
local search = require "support.search"
local support = require "support"
local warnings = require "ws.warnings"

describe("a search in pieces", function()
  support.each_device(function(_, it)
    it("joins to the whole, with its coverage and warnings, in whatever order they are searched", function()
      local obs = ws.open((long.filterbank()))
      local trials = obs:mask "1440-1500":clean():dedisperse(ws.dm_plan(obs, { max_dm = 600 }))
      local opt = pulses.options(trials, { min_snr = 4.8, min_score = 0 })
      local function in_order(order)
        local parts = {}
        for _, index in ipairs(order) do
          parts[index] = pulses.search(trials, opt, index, #order)
        end
        pieces.rest()
        return warnings.catch(pulses.join, trials, opt, parts)
      end
      local whole, said = in_order { 1 }
      assert.equal(4, pulses.count(trials, opt))
      assert.matches("of the samples are masked", said[1])
      assert.is_true(#whole > 20)
      for _, order in ipairs { { 1, 2, 3, 4 }, { 4, 3, 2, 1 } } do
        local joined, also_said = in_order(order)
        search.identical(whole, joined, table.concat(order))
        assert.same({ whole.coverage, whole.peaks, said }, { joined.coverage, joined.peaks, also_said })
        local function bins(found) return found.profile:filter { step = "width search" }.bytes[1] end
        assert.is_true(bins(joined) < 1.4 * bins(whole), ("%g times the work"):format(bins(joined) / bins(whole)))
      end
    end)
  end)
end)

describe("the output is the same on workers, over MPI and after a kill, for", function()
  -- Ends the process when it comes to its third piece.
  local KILLER = [[
    for module, name in pairs{["ws.search.pieces"] = "search", ["ws.coherent.save"] = "piece"} do
      local real, calls = require(module)[name], 0
      require(module)[name] = function(...)
        calls = calls + 1
        if calls == 3 and os.getenv "KILL" then os.execute "kill -9 $PPID" end
        return real(...)
      end
    end]]

  local function command(device, words)
    local folder = support.tmpdir()
    return function(more, launcher)
      local all = { cwd = folder, env = { KILL = more.kill }, table.unpack(launcher or {}) }
      for _, list in ipairs { { support.whistler, "--device", device, "-e", KILLER }, words, more } do
        table.move(list, 1, #list, #all + 1, all)
      end
      local result = support.exec(all)
      assert.equal(more.kill and 137 or 0, result.status, result.stderr)
      return result.stderr
    end, folder
  end

  local function check(device, output, words, between)
    local run, folder = command(device, words)
    local function taken()
      local bytes = support.read(folder .. "/" .. output)
      assert(os.remove(folder .. "/" .. output))
      return bytes
    end
    run {}
    local expected = taken()
    os.remove(folder .. "/out/.journal") -- a finished batch keeps its own, and --resume would use that
    run { "--workers", 1, kill = 1 }
    assert.is_false(support.exists(folder .. "/" .. output))
    if between then
      between(folder)
    end
    assert.matches("resuming: [12] of %d+ tasks", run { "--resume", "--workers", 2 })
    assert.is_true(expected == taken())
    if os.getenv "WHISTLER_TEST_FULL" and long.mpirun() then
      run({ "--timeline", "who.png" }, long.mpirun())
      assert.is_true(expected == taken())
    end
    return expected
  end

  support.each_device(function(device, it)
    it("a search", function()
      local path, bursts = long.filterbank()
      local csv = check(device, "found.csv", { "search", path, "--max-dm", 400, "--min-snr", 8, "--out", "found" })
      search.finds(ws.load(support.write(support.tmpfile "found.csv", csv)), bursts)
    end)

    it("a batch", function()
      support.slow()
      local short = require("support.fixtures").observation { nchan = 16, nsamp = 6000 }
      check(device, "out/candidates.csv", { "batch", short, long.filterbank(), "--max-dm", 400, "--out", "out" })
    end)

    it("a search of voltages", function()
      support.slow()
      local words = { "search", long.voltages(18e6), "--max-dm", 200, "--tsamp-s", 5.12e-3, "--out", "found" }
      local found = ws.load(support.write(support.tmpfile "found.csv", check(device, "found.csv", words)))
      assert.equal(1, #found:filter(function(row)
        return row.snr > 10
      end))
      assert.near(84.39, found[1].time_s, 0.02)
    end)
  end)

  it("dedispersed voltages, even if the partial output was damaged meanwhile", function()
    support.slow()
    local volts = long.voltages(3 << 24)
    local words = { "coherent", volts, "--dm", 100, "--nchan", 16, "--tsamp-s", 1.28e-3, "--out", "out" }
    local saved = check("cpu", "out.fil", words, function(folder)
      local partial = require("ws.c.folders").glob(folder .. "/out.fil.*.part")[1]
      support.write(partial, support.read(partial):sub(1, 100000))
    end)
    support.use "cpu"
    local npy = support.tmpfile "whole.npy"
    ws.open(volts):coherent { dm = 100, nchan = 16 }:detect { tsamp_s = 1.28e-3 }:save(npy)
    local whole, joined = ws.load(npy), ws.open(support.write(support.tmpfile "out.fil", saved)):read()
    assert.equal(0, (whole:max { axis = 2 } - joined:max { axis = 2 }):abs():max())
    table.move({ "--nbits", 8 }, 1, 2, #words + 1, words)
    check("cpu", "out.fil", words)
  end)

  it("dedispersed voltages as PSRFITS, whose rows the pieces cut across", function()
    support.slow()
    local volts, folder = long.voltages(3 << 24), support.tmpdir()
    local code = [[
      local detected = ws.open(arg[1]):coherent{dm = 100, nchan = 16}:detect{tsamp_s = 1.6e-4}
      detected:save("pieces.sf", {nbits = 8})
      require("ws.c.stream").save(detected, "whole.sf", 8)
      print(require("ws.coherent.save").in_pieces(detected, "floats.sf"))
      print((ws.open "floats.sf":read() - detected:read()):abs():max())]]
    local result = support.run { "--device", "cpu", "--workers", 2, "-e", code, "--", volts, cwd = folder }
    assert.equal("true\n0.0\n", result.stdout, result.stderr)
    assert.is_true(support.read(folder .. "/whole.sf") == support.read(folder .. "/pieces.sf"))
  end)
end)
