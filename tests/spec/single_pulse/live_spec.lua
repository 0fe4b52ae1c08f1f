-- The live search: its rows, when they come, its sources, and what goes wrong at a telescope.
local lfs = require "lfs"
local live = require "support.live"
local support = require "support"

local each, rows_of = live.each, live.rows_of

local NCHAN, TSAMP_S, LENGTH_S = 32, 250e-6, 12
local SPECTRA_S = 1 / TSAMP_S
local SEARCH = '"$0" search --device cpu --threads 1 --max-dm 400 '

local BURSTS = {}
for i, width_s in ipairs { 1e-3, 20e-3, 4e-3, 10e-3, 2e-3, 20e-3 } do
  BURSTS[i] = { time_s = 1.83 * i - 1.4, dm = 60 * i, width_s = width_s, snr = i == 3 and 150 or 20 }
end

local function sweep_end_s(row, h)
  return row.time_s + row.dm / 2.41e-4 * (h.freq_lo_mhz ^ -2 - h.ref_freq_mhz ^ -2)
end

local function trials(obs)
  return obs:clean():dedisperse(ws.dm_plan(obs, { max_dm = 400 }))
end

local function is_burst(row, burst)
  return math.abs(row.time_s - burst.time_s) < 0.01 + burst.width_s and math.abs(row.dm - burst.dm) < 20
end

local function assert_bursts(rows, bursts)
  table.sort(rows, function(a, b) return a.time_s < b.time_s end)
  assert.equal(#bursts, #rows)
  for i, burst in ipairs(bursts) do
    assert(is_burst(rows[i], burst), ("burst %d is at %g s and DM %g"):format(i, rows[i].time_s, rows[i].dm))
  end
end

describe("a live search", function()
  local path, obs, header_bytes, expected

  -- $F is the recording.
  local function shell(line)
    return live.shell(line, { F = path, EXAMPLES = lfs.currentdir() .. "/examples/on_pulse" })
  end

  local function bytes_to(time_s)
    return header_bytes + math.floor(time_s * SPECTRA_S) * NCHAN
  end

  setup(function()
    path = support.tmpfile "obs.fil"
    local settings = { length_s = LENGTH_S, nchan = NCHAN, tsamp_s = TSAMP_S, nbits = 8, seed = 2, pulses = BURSTS }
    ws.simulate(settings):save(path)
    obs = ws.open(path)
    header_bytes = #support.read(path) - obs.header.nsamp * NCHAN
    expected = shell(SEARCH .. "$F --live").stdout
  end)

  support.each_device(function(_, it)
    it("gives each burst once, with an ordinary search's S/N", function()
      local rows, ordinary, ratio = each(trials(obs)), trials(obs):pulses():sort "time_s", 0
      assert_bursts(rows, BURSTS)
      for i, row in ipairs(rows) do
        assert.near(1, row.snr / ordinary[i].snr, 0.08)
        ratio = ratio + row.snr / ordinary[i].snr / #rows
      end
      assert.is_true(ratio >= 0.97, ratio)
    end)

    it("gives a pipe the rows of its recording, which are those of the CPU", function()
      local rows = each(trials(ws.open(support.piped(path))))
      assert.same(each(trials(obs)), rows)
      for i, row in ipairs(rows_of(expected)) do
        assert.same({ row.id, row.snr, row.dm }, { rows[i].id, rows[i].snr, rows[i].dm })
      end
    end)

    it("finds the same bursts with windows that are shorter than a tile", function()
      for _, latency_s in ipairs { 0.4, 0.15 } do
        local rows = each(trials(obs), { latency_s = latency_s })
        assert.same(rows, each(trials(ws.open(support.piped(path))), { latency_s = latency_s }))
        assert_bursts(rows, BURSTS)
      end
    end)

    it("keeps the S/N of wide bursts that the ends of its windows cut", function()
      local bursts, tsamp_s = {}, 200e-6
      for i = 1, 7 do
        bursts[i] = { time_s = (5 * 2048 * tsamp_s - 0.02) * i, dm = 60, width_s = 0.1, snr = 20 }
      end
      local sky = trials(ws.simulate { length_s = 16, nchan = 64, tsamp_s = tsamp_s, seed = 4, pulses = bursts })
      local rows, ordinary = each(sky), sky:pulses():sort "time_s"
      assert.same({ #bursts, #bursts }, { #rows, #ordinary })
      for i, row in ipairs(rows) do
        assert.near(1, row.snr / ordinary[i].snr, 0.2)
      end
    end)

    it("gives a pipe its recording's bursts among more echoes than one window measures", function()
      local bursts, file = {}, support.tmpfile "storm.fil"
      for i = 1, 5 do
        bursts[i] = { time_s = 2 * i - 1, dm = 70 * i, width_s = 2e-3, snr = 20 }
      end
      local settings = { length_s = 12, nchan = 128, tsamp_s = TSAMP_S, nbits = 8, seed = 5, interference = true }
      settings.pulses = bursts
      ws.simulate(settings):save(file)
      local rows = each(trials(ws.open(support.piped(file))))
      assert.same(each(trials(ws.open(file))), rows)
      assert_bursts(rows, bursts)
    end)

    it("lists a burst of any brightness, band and DM once", function()
      math.randomseed(7)
      local bursts = {}
      for i = 1, 16 do
        local burst = { time_s = 1.1 * i + math.random() / 2, dm = 50 + 340 * math.random(), snr = 15 * 1.25 ^ i }
        burst.width_s, bursts[i] = 1e-3 * 10 ^ math.random(), burst
        burst.centre_mhz, burst.bandwidth_mhz = 1250 + 200 * math.random(), 120 + 400 * math.random()
      end
      local sky = ws.simulate { length_s = 20, nchan = 64, tsamp_s = TSAMP_S, seed = 3, nbits = 32, pulses = bursts }
      assert_bursts(each(trials(sky)), bursts)
    end)

    it("gives no piece of a bright burst in its place, while that is still sweeping", function()
      for _, seed in ipairs { 1, 13 } do
        local settings = { length_s = 5.5, nchan = 64, freq_lo_mhz = 400, freq_hi_mhz = 800, tsamp_s = 256e-6 }
        settings.nbits, settings.seed, settings.pulses = 32, seed, {
          { time_s = 0.3 + seed * 0.037, dm = 170.2, width_s = 4e-3, snr = 600 },
          { time_s = 1.23 + seed * 0.037, dm = 120.6, width_s = 0.018, snr = 150 },
          { time_s = 2.48 + seed * 0.037, dm = 104, width_s = 0.018, snr = 600 },
        }
        local sky = ws.simulate(settings)
        local rows = each(sky:clean():dedisperse(ws.dm_plan(sky, { max_dm = 200 })))
        assert_bursts(rows, settings.pulses)
        for i, row in ipairs(rows) do
          assert.near(1, row.snr / settings.pulses[i].snr, 0.15)
        end
      end
    end)
  end)

  it("needs no data from later than 0.75 s after a sweep, and a kill then leaves the row on disk", function()
    for _, count in ipairs { 1, 2, 6 } do
      local line = "mkfifo p; %s p --out a & exec 3>p; head -c %d $F >&3; until_rows %d a.csv; kill -9 $!"
      local _, folder = shell(line:format(SEARCH, bytes_to(sweep_end_s(BURSTS[count], obs.header) + 0.75), count))
      assert_bursts(support.read_csv(folder .. "a.csv"), { table.unpack(BURSTS, 1, count) })
    end
  end)

  it("gives the samples around each row, and all the rows at the end", function()
    local found
    for row, cutout in trials(ws.open(support.piped(path))):each_pulse { on_end = function(all) found = all end } do
      local h = cutout.header
      assert.is_true(h.start_s < row.time_s - 0.09 and h.start_s + h.length_s > sweep_end_s(row, h) + 0.09)
      local same = obs:slice { from_s = h.start_s, to_s = h.start_s + h.length_s }
      assert.equal(0, (cutout:read() - same:read()):abs():max())
    end
    assert.same({ #BURSTS, LENGTH_S, {} }, { #found, found.coverage.to_s, found.coverage.skipped })
    assert.is_true(is_burst(found[1], BURSTS[3]))
  end)

  it("finishes its table and its record on a signal", function()
    for _, signal in ipairs { "INT", "TERM" } do
      local line = "set -m; mkfifo p; %s p --out a & exec 3>p; head -c %d $F >&3; until_rows 3 a.csv; "
        .. "kill -%s $!; wait $!"
      local result, folder = shell(line:format(SEARCH, bytes_to(5.5), signal))
      local rows = support.read_csv(folder .. "a.csv")
      assert.same({ 0, 3 }, { result.status, #rows })
      assert.is_true(is_burst(rows[1], BURSTS[3]))
      assert.matches('"pipes"', support.read(folder .. "a.run.json"))
      assert.is_false(support.exists(folder .. "a.kept-1.csv"))
    end
  end)

  it("writes what can be verified", function()
    local result, folder = shell(SEARCH .. '$F --live --out a && "$0" verify a.run.json')
    assert.matches("a.run.json: identical", result.stdout)
    assert_bursts(support.read_csv(folder .. "a.csv"), BURSTS)
  end)

  it("ends at a second header, and says so", function()
    local result = shell("cat $F $F | " .. SEARCH .. "-")
    assert.same({ 1, expected }, { result.status, result.stdout })
    assert.matches("a new header came after 48000 spectra", result.stderr)
  end)

  it("tells of a writer that stalls", function()
    support.slow()
    local writer = "{ head -c 500000 $F; until_says stalled log; tail -c +500001 $F; } | "
    local result = shell(writer .. SEARCH .. "- 2>log; cat log >&2")
    assert.equal(expected, result.stdout)
    assert.matches("the writer has stalled.*data are coming again", result.stderr)
  end)

  it("lists what it skips to keep up, and finds what is in the rest", function()
    local line = "head -c %d $F >a.fil; %s a.fil --follow --idle-s 600 --max-lag-s 5.9 --out a 2>log & "
      .. "until_says skipped log; tail -c +%d $F >>a.fil; until_says _dm360 a.csv; kill $!; wait $!"
    local result, folder = shell(line:format(bytes_to(7), SEARCH, bytes_to(7) + 1))
    assert.matches("skipped to keep up, and not searched: 0.512 to 6.144 s", result.stdout)
    assert.matches('"skipped"', support.read(folder .. "a.run.json"))
    local piped = live.behind(path, bytes_to(7), trials, { max_lag_s = 5.9 })
    assert.same({ { from_s = 0.512, to_s = 6.144 } }, piped.coverage.skipped)
    for _, found in ipairs { ws.load(folder .. "a.csv"), piped } do
      local later = found:sort "time_s"
      assert_bursts({ later[#later - 1], later[#later] }, { BURSTS[5], BURSTS[6] })
    end
  end)

  it("says that a signal has left the rest of a followed file unsearched", function()
    local code = 'local obs = ws.open("a.fil", { follow = true }) for row in obs:dedisperse(60):each_pulse() do '
      .. 'if row.time_s < 1 then io.popen("kill $PPID; sleep 0.3"):close() end end'
    local line = [["$0" replay $F --speed 1e6 --times 20 --to a.fil; "$0" --device cpu --threads 1 -e '%s']]
    assert.matches("a.fil: stopped while behind, so its later data were NOT searched", shell(line:format(code)).stderr)
  end)

  it("is played a file at its own pace", function()
    local started_s = ws.now_s()
    assert.equal(expected, shell('"$0" replay $F --speed 12 | ' .. SEARCH .. "-").stdout)
    assert.is_true(ws.now_s() - started_s >= 1)
    assert.equal(header_bytes + 3 * obs.header.nsamp * NCHAN, #shell('"$0" replay $F --speed 1e6 --times 3').stdout)
    assert.matches("exists, and will not be replaced", shell('touch a; "$0" replay $F --to a').stderr)
  end)

  it("follows a file as it grows", function()
    local line = "head -c 50 $F >a.fil; %s a.fil --follow --idle-s 600 >rows & "
      .. "tail -c +51 $F | head -c 700001 >>a.fil; "
      .. "until_rows 3 rows; tail -c +700052 $F >>a.fil; until_rows 6 rows; kill $!; wait $!; cat rows"
    assert.equal(expected, shell(line:format(SEARCH)).stdout)
  end)

  for _, ending in ipairs { "fil", "fits" } do
    it("follows a folder of ." .. ending .. " files across a gap, as it searches them together", function()
      local parts = support.tmpdir()
      for i, span in ipairs { { 0, 3.072 }, { 3.072, 5.12 }, { 7.168, 12 } } do
        obs:slice({ from_s = span[1], to_s = span[2] }):save(("%s/part%d.%s"):format(parts, i + 8, ending))
      end
      local together = shell(("%s %s/part* --live"):format(SEARCH, parts)).stdout
      local line = "P=%s; mkdir d; cp $P/part9.* d; %s d --follow --idle-s 600 >rows & until_rows 1 rows; "
        .. "cp $P/part10.* d; "
        .. '"$0" replay $P/part11.* --speed 20 --to d/part11.%s; until_rows 5 rows; kill $!; wait $!; cat rows'
      local result = shell(line:format(parts, SEARCH, ending))
      assert.equal(together, result.stdout)
      assert.equal(5, #rows_of(together))
      assert.matches("a gap of 2.048 s at 5.12", result.stderr)
    end)
  end

  it("ends when a followed recorder is idle or changes its header, with the rows so far", function()
    local idle = shell(SEARCH .. "$F --follow --idle-s 0.2")
    assert.same({ 0, expected }, { idle.status, idle.stdout })
    assert.matches("nothing new for 0.2 s", idle.stderr)
    local other = support.tmpfile "b.fil"
    obs:downsample({ channels = 2 }):save(other)
    local changed = shell(("mkdir d; cp $F d/a.fil; cp %s d; %s d --follow"):format(other, SEARCH))
    assert.same({ 1, expected }, { changed.status, changed.stdout })
    assert.matches("b.fil: cannot be joined to d/a.fil: its number of channels is 16", changed.stderr)
    assert.matches("absent.fil: No such file", shell(SEARCH .. "absent.fil --follow --idle-s 0.1").stderr)
  end)

  it("follows a folder past an empty file, and waits for one that is finished after the next is begun", function()
    local later = support.tmpfile "3.fil"
    obs:slice({ from_s = 6.144 }):save(later)
    local line = "mkdir d; touch -d '1 min ago' d/0.fil d/2.fil; head -c %d $F >d/1.fil; "
      .. "%s d --follow --idle-s 600 >rows & "
      .. "until_rows 2 rows; promptly 'touch d/1.fil; cp %s d; sleep 0.3; head -c %d $F | tail -c +%d >>d/1.fil'; "
      .. "until_rows 6 rows; kill $!; wait $!; cat rows"
    local result = shell(line:format(bytes_to(4), SEARCH, later, header_bytes + 24576 * NCHAN, bytes_to(4) + 1))
    assert.equal(expected, result.stdout)
    assert.matches("0.fil: is empty %(it is left out%).*2.fil: is empty %(it is left out%)", result.stderr)
  end)

  it("follows a file that was given its whole size first, to its last samples", function()
    local line = "head -c %d $F >whole.fil; %s whole.fil --live >&2; head -c %d $F >a.fil; "
      .. "truncate -r whole.fil a.fil; %s a.fil --follow --idle-s 600 >rows & until_rows 2 rows; "
      .. "fill() { head -c $1 whole.fil | dd of=a.fil bs=4M iflag=fullblock conv=notrunc status=none; }; "
      .. "promptly 'fill %d; sleep 0.4; fill 9M'; until_rows 6 rows; kill $!; wait $!; cat rows"
    local result = shell(line:format(bytes_to(10.24), SEARCH, bytes_to(4) + 7, SEARCH, bytes_to(9.74)))
    assert_bursts(rows_of(result.stdout), BURSTS)
    assert.equal(result.stdout, result.stderr:sub(1, #result.stdout))
  end)

  it("fails if a file came that was not searched because of its name", function()
    local result = shell("mkdir d; cp $F d/b.fil; touch -d '1 day' d/a.fil; " .. SEARCH .. "d --follow --idle-s 0.2")
    assert.same({ 1, expected }, { result.status, result.stdout })
    assert.matches("a.fil: was written after d/b.fil.*NOT searched", result.stderr)
  end)

  it("tells at once of a receiver that gives only zeros, and of its return", function()
    local line = "{ head -c %d $F; head -c %d /dev/zero; tail -c +%d $F; } | %s -"
    local result = shell(line:format(bytes_to(3), bytes_to(7) - bytes_to(3), bytes_to(7) + 1, SEARCH))
    assert.matches("since 3.1 s, nearly all the samples are masked.*to search again, at [67]", result.stderr)
    assert_bursts(rows_of(result.stdout), { BURSTS[1], BURSTS[2], BURSTS[5], BURSTS[6] })
  end)

  it("goes on triggering when the disk is full, and shows the rows that its table lacks", function()
    local hook = support.write(support.tmpfile "hook.lua", 'return function(row) print "triggered" end')
    local line = '"$0" replay $F --speed 1e6 --times 2 --no-record | '
      .. "(ulimit -f 1; %s - --out a --on-pulse %s) 2>&1 | cat"
    local result, folder = shell(line:format(SEARCH, hook))
    assert.equal(2 * #BURSTS, select(2, result.stdout:gsub("triggered\n", "")))
    assert.matches("cannot write a.csv: File too large. The search goes on", result.stdout)
    local lacking = result.stdout:gsub("triggered\n", ""):match "a.csv lacks:\n(.*,%S+\n)"
    assert.equal(2 * #BURSTS, #rows_of(support.read(folder .. "a.csv") .. lacking))
  end)

  it("says what to install for a PSRDADA ring, or that there is none", function()
    local result = shell(SEARCH .. "dada:7e5")
    assert.equal(1, result.status)
    assert.is_truthy(result.stderr:find "Install PSRDADA" or result.stderr:find "there is no such ring")
    assert.matches("hexadecimal", shell(SEARCH .. "dada:xyz").stderr)
  end)

  describe("with --on-pulse", function()
    local function with_hook(code, before)
      local hook = support.write(support.tmpfile "hook.lua", code)
      return shell(("cat $F | %s - --on-pulse %s %s"):format(SEARCH, hook, before or ""))
    end

    it("goes on when the function fails, exits or prints", function()
      local result = with_hook [[return function(row)
        print("saw", row.dm // 10)
        if row.dm < 70 then error "no such telescope" elseif row.dm < 130 then os.exit(3) end
      end]]
      assert.same({ 0, expected }, { result.status, result.stdout })
      assert.matches("failed on w.-no such telescope", result.stderr)
      assert.matches("its process ended on w", result.stderr)
      assert.equal(#BURSTS, select(2, result.stderr:gsub("saw\t", "")))
    end)

    it("keeps its rows from a program that reads standard input, as ssh does", function()
      local result = with_hook 'return function() os.execute "timeout 1 cat" print "saw" end'
      assert.equal(#BURSTS, select(2, result.stderr:gsub("saw\n", "")))
    end)

    it("loses no row to a process that died while it had none", function()
      local code = [[return function(row)
        print "saw"
        local wait = "while [ -e /proc/$PPID/fd/1 ]; do sleep 0.05; done"
        if row.dm < 70 then os.execute("(sleep 0.1; kill -9 $PPID; " .. wait .. "; echo >died) &") end
      end]]
      local line = "{ head -c %d $F; until_rows 0 died; tail -c +%d $F; } | %s - --on-pulse %s"
      local hook = support.write(support.tmpfile "hook.lua", code)
      local result = shell(line:format(bytes_to(2), bytes_to(2) + 1, SEARCH, hook))
      assert.equal(#BURSTS, select(2, result.stderr:gsub("saw\n", "")))
      assert.matches("its process .*ended", result.stderr) -- on a busy machine, it dies before it has answered
    end)

    it("tells of a function that hangs, and at the end stops it with the program that it waits for", function()
      support.slow()
      local hook = support.write(support.tmpfile "hook.lua", 'return function() os.execute "echo >hung; sleep 200" end')
      local line = "{ head -c %d $F; until_rows 0 hung; sleep 10.5; tail -c +%d $F; } | %s - --on-pulse %s 2>&1 | cat"
      local result = shell(line:format(bytes_to(2), bytes_to(2) + 1, SEARCH, hook))
      assert.matches("it has spent over 10 s on one row.*stopped with 6 not done", result.stdout)
    end)

    it("keeps its record through a signal while the function finishes, and stops that on a second", function()
      local code = [[return function(row, cutout)
        os.execute("ls -l /proc/$PPID/fd | grep -o '/.*_1.fil' >>cutout; until [ -e go ]; do sleep 0.05; done")
        print "saw"
      end]]
      local line = "cat $F | %s - --out a --on-pulse %s 2> >(tee log) & until_says waiting log; until_rows 0 cutout; "
        .. "kill $!; sleep 0.3; %s; wait $!"
      local hook = support.write(support.tmpfile "hook.lua", code)
      local result, folder = shell(line:format(SEARCH, hook, "touch go"))
      assert.same({ 0, #BURSTS }, { result.status, select(2, result.stdout:gsub("saw\n", "")) })
      assert.is_true(support.exists(folder .. "a.run.json"))
      result, folder = shell(line:format(SEARCH, hook, "until grep -q interrupted log; do kill $!; sleep 0.3; done"))
      assert.equal(143, result.status)
      assert.is_false(support.exists(support.read(folder .. "cutout"):match "%S+"))
    end)

    it("does not wait for the function", function()
      local code = [[return function()
        for _ = 1, 2000 do
          if #ws.load "a.csv" == 6 then return print "all were listed" end
          os.execute "sleep 0.05"
        end
      end]]
      assert.equal(#BURSTS, select(2, with_hook(code, "--out a").stderr:gsub("all were listed", "")))
    end)

    it("refuses a file that gives no function, before it searches", function()
      for code, words in pairs { ["return 1"] = "must return a function", ["return ("] = "hook.lua:1:" } do
        local result = with_hook(code)
        assert.same({ 1, "" }, { result.status, result.stdout })
        assert.matches(words, result.stderr)
      end
    end)

    it("saves samples, writes VOEvents and words dada_dbevent's message, in the examples", function()
      local line = "for hook in $EXAMPLES/*.lua; do head -c %d $F | %s - --on-pulse $hook >rows.csv; done"
      local result, folder = shell(line:format(bytes_to(2), SEARCH))
      local row = support.read_csv(folder .. "rows.csv")[1]
      local saved = ws.open(folder .. row.id .. ".fil")
      assert.near(row.mjd, saved:dedisperse(row.dm):pulses({ max_width_s = 0.01 })[1].mjd, 1e-3 / 86400)
      assert.matches("<ISOTime>2023%-02%-25T00:00:00%.4[23]%d+<", support.read(folder .. row.id .. ".xml"))
      assert.matches("N_EVENTS 1\n2023%-02%-25%-00:00:00\n%S+:00%.32%d+ %S+:00%.59%d+ [56]%d%.", result.stderr)
    end)
  end)
end)
