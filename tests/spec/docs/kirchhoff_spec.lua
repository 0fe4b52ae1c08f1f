local support = require "support"

local MAIN = require("lfs").currentdir() .. "/examples/kirchhoff/main.lua"
local TSAMP_S, VELOCITY_M_S = 0.004, 2000
local SMALL = "--midpoints 61 --fold 4 --length-s 1.4 --task-traces 30 "

local function run(flags, folder, before)
  local command = { cwd = folder, table.unpack(before or {}) }
  for _, word in ipairs { support.whistler, "--quiet", MAIN, "--out", "a" } do
    command[#command + 1] = word
  end
  for word in flags:gmatch "%S+" do
    command[#command + 1] = word
  end
  return support.exec(command)
end

local function migrate(flags, folder, before)
  folder = folder or support.tmpdir()
  local result = run(flags, folder, before)
  assert.same({ 0, "" }, { result.status, result.stderr })
  assert.is_true(support.exists(folder .. "/a.png"))
  return ws.open_segy(folder .. "/a.sgy"):read()
end

-- The largest magnitude within 0.1 s of a time: its trace, its own time, and its value.
local function peak(samples, time_s)
  local from = math.floor((time_s - 0.1) / TSAMP_S)
  local near = samples:slice { axis = 2, from = from + 1, to = from + 51 }
  local trace = near:abs():max { axis = 2 }:argmax()
  local at = near[trace]:abs():argmax()
  return trace, (from + at - 1) * TSAMP_S, near[trace][at]
end

local function assert_focused(samples, centre)
  for _, time_s in ipairs { 0.4, 0.8, 1.2 } do
    local trace, found_s, value = peak(samples, time_s)
    assert.equal(centre, trace)
    assert.near(time_s, found_s, TSAMP_S / 2)
    assert.is_true(value > 0)
  end
end

local function difference(a, b)
  return (a.samples - b.samples):abs():max()
end

describe("Kirchhoff migration", function()
  support.each_device(function(device, it)
    local on = ("--device %s "):format(device)

    it("focuses the built-in line's diffractors on their samples", function()
      local image = migrate(on)
      assert_focused(image.samples, 101)
      assert.same({ 501250, 6000000 }, { image.cdp_x_m[101], image.cdp_y_m[101] })
    end)

    it("focuses diffractors in 3-D", function()
      local image = migrate(on .. "--dimensions 3 --midpoints 31 --fold 2 --x-m 500275,500450 --y-m 6000300,6000475")
      assert_focused(image.samples, 3 * 8 + 5)
      assert.same({ 500375, 6000375 }, { image.cdp_x_m[29], image.cdp_y_m[29] })
      assert.same({ 4, 5 }, { image.inline[29], image.crossline[29] })
    end)

    it("defocuses them when the velocity is 10% wrong", function()
      support.slow()
      local right = migrate(on .. "--fold 4").samples
      for _, velocity in ipairs { 0.9 * VELOCITY_M_S, 1.1 * VELOCITY_M_S } do
        local wrong = migrate(on .. "--fold 4 --velocity-m-s " .. velocity).samples
        for _, time_s in ipairs { 0.4, 0.8, 1.2 } do
          assert.is_true(math.abs(select(3, peak(wrong, time_s))) < 0.5 * select(3, peak(right, time_s)))
        end
      end
    end)

    it("puts a plane at its true dip", function()
      local image = migrate(on .. "--fold 4 --dip-deg 30")
      local times = {}
      for _, trace in ipairs { 31, 51, 71, 91 } do
        local true_s = 1 + 2 * (trace - 101) * 12.5 * math.tan(math.rad(30)) / VELOCITY_M_S
        times[trace] = select(2, peak(image.samples:slice { from = trace, to = trace }, true_s))
        assert.near(true_s, times[trace], TSAMP_S)
      end
      assert.near(30, math.deg(math.atan((times[91] - times[31]) * VELOCITY_M_S / 2 / 750)), 0.3)
    end)
  end)

  describe("gives the same bits as one worker on", function()
    local function agrees(flags, before)
      local expected = migrate(SMALL .. "--device cpu --workers 1 --threads 1")
      assert.is_true(expected.samples:max() > 1)
      assert.equal(0, difference(expected, migrate(SMALL .. flags, nil, before)))
    end

    it("several", function()
      agrees "--device cpu --workers 3"
    end)

    it("a GPU, and the CPU beside it", function()
      support.use "gpu"
      agrees "--device gpu"
      agrees "--device auto --workers 1 --cpu-workers 2"
    end)

    it("four MPI ranks", function()
      support.slow()
      agrees("", require("support.long").mpirun() or support.skip "no MPI")
    end)
  end)

  it("takes a survey larger than its memory", function()
    support.slow()
    local folder, narrow = support.tmpdir(), "--device cpu --x-m 501200,501300 "
    local expected = migrate(narrow .. "--fold 80", folder)
    assert.is_true(require("lfs").attributes(folder .. "/a_survey.sgy", "size") > 24 << 20)
    assert.equal(0, difference(expected, migrate(narrow .. "a_survey.sgy --velocity-m-s 2000 --memory 12M", folder)))
  end)

  it("reads velocities as people type them", function()
    support.slow()
    local folder = support.tmpdir()
    local expected = migrate(SMALL .. "--velocity-m-s 1800,2400 --times-s 0.25,1", folder)
    for _, text in ipairs {
      "time_s,velocity_m_s\n1,2400\n0.25,1800\n",
      "\239\187\191Picks, line 7\r\n\r\nCDP;TWT (ms);Vrms [km/s]\r\n5;250;1,8\r\n;1000;2,4\r\n",
      "Inline\tXline\tTime ms\tVelocity m/s\tNote\n1\t9\t250\t1800\tsea bed\n1\t9\t1000\t2400\tchalk\n",
      "Stacking velocities\r\n  TWT (ms)   Vrms (m/s)\r\n   250       1800\r\n  1000       2400\r\n",
    } do
      support.write(folder .. "/v.vel", text)
      assert.near(0, difference(expected, migrate("a_survey.sgy --task-traces 30 --velocities v.vel", folder)), 1e-3)
    end
  end)

  it("refuses what it cannot use, and says why", function()
    local folder = support.tmpdir()
    local function refused(cause, flags, velocities)
      support.write(folder .. "/v.csv", velocities or "time_s,v_m_s\n0,2000\n")
      local result = run("--device cpu --velocities v.csv " .. flags, folder)
      assert.matches(cause, result.stderr, 1, true)
      assert.is_true(result.status > 0 and not support.exists(folder .. "/a.sgy"))
    end
    local samples = ws.zeros { 2, 50 }
    ws.save_segy({ samples = samples }, folder .. "/bare.sgy", { tsamp_s = 0.004 })
    ws.save_segy({ samples = samples, source_x_m = { 0, 50 } }, folder .. "/two.sgy", { tsamp_s = 0.002 })
    refused("bare.sgy: all traces have one midpoint", "bare.sgy")
    refused("two.sgy has samples of 0.002 s", "bare.sgy two.sgy")
    refused("cannot be made", "two.sgy --x-m 0,1e8 --spacing-m 0.1")
    refused("v.csv: the column 'time' is not known, or lacks its unit", "two.sgy", "time,v_m_s\n0,2000\n")
    refused("v.csv: a time of 800 s", "two.sgy", "time_s,v_m_s\n800,2000\n")
    refused("v.csv: a velocity of 2.1 m/s", "two.sgy", "time_s,v_m_s\n1,2.1\n")
    refused("v.csv: row 2 needs a number", "two.sgy", "time_s,v_m_s\n0,2000\n1,\n")
    refused("v.csv: there are two velocities at 1 s", "two.sgy", "time_s,v_m_s\n1,2000\n1,2100\n")
    refused("v.csv: no trace has any of its places", "two.sgy", "cdp,time_s,v_m_s\n7,0,2000\n")
    assert(os.rename(folder .. "/two.sgy", folder .. "/a.sgy"))
    assert.matches("a.sgy: is open as an input", run("a.sgy --velocity-m-s 2000", folder).stderr, 1, true)
  end)
end)
