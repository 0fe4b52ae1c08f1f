-- The live search of voltages, from each source.
local live = require "support.live"
local support = require "support"

local rows_of = live.rows_of

local RATE, LENGTH_S, TIME_BYTES, HEADER_BYTES = 1e6, 4, 4, 4096
local SEARCH = '"$0" search --device cpu --threads 1 --max-dm 30 --tsamp-s 256e-6 --nchan 32 --max-width-s 0.01 '
local BURSTS = { { time_s = 0.7, dm = 20 }, { time_s = 2.2, dm = 12 }, { time_s = 3.6, dm = 27 } }

local function trials(volts)
  local power = volts:filterbank { max_dm = 30, tsamp_s = 256e-6, nchan = 32 }
  return power:clean():dedisperse(ws.dm_plan(power, { max_dm = 30 }))
end

local function each(volts)
  return live.each(trials(volts), { max_width_s = 0.01 })
end

---An impulse's time is that at the band's centre.
local function assert_bursts(rows, bursts)
  assert.equal(#bursts, #rows)
  for i, burst in ipairs(bursts) do
    assert.near(burst.dm, rows[i].dm, 1)
    assert.near(burst.time_s, rows[i].time_s + rows[i].dm / 2.41e-4 * (300 ^ -2 - rows[i].ref_freq_mhz ^ -2), 3e-4)
  end
end

describe("a live search of voltages", function()
  local path, expected

  -- $F is the recording.
  local function shell(line)
    return live.shell(line, { F = path })
  end

  local function bytes_to(time_s)
    return HEADER_BYTES + math.floor(time_s * RATE) * TIME_BYTES
  end

  setup(function()
    local options = { "--band", 300, RATE / 1e6, "--nsamples", math.floor(RATE * LENGTH_S) }
    for _, burst in ipairs(BURSTS) do
      table.move({ "--impulse", burst.time_s, burst.dm, 400 }, 1, 4, #options + 1, options)
    end
    path = support.simulate("volts.dada", options)
    expected = shell(SEARCH .. "$F --live").stdout
  end)

  support.each_device(function(_, it)
    it("gives a pipe the rows of its recording, with an ordinary search's S/N", function()
      local rows, ordinary = each(ws.open(support.piped(path))), trials(ws.open(path)):pulses():sort "time_s"
      assert_bursts(rows, BURSTS)
      assert.same(each(ws.open(path)), rows)
      for i, row in ipairs(rows_of(expected)) do
        assert.near(row.snr, rows[i].snr, 1e-3 * row.snr)
        assert.near(1, rows[i].snr / ordinary[i].snr, 0.05)
      end
    end)

    it("gives the detected samples around each row", function()
      local whole, count = ws.open(path):filterbank { max_dm = 30, tsamp_s = 256e-6, nchan = 32 }, 0
      for _, cutout in trials(ws.open(support.piped(path))):each_pulse { max_width_s = 0.01 } do
        local h = cutout.header
        local same = whole:slice({ from_s = h.start_s, to_s = h.start_s + h.length_s }):read()
        assert.is_true((cutout:read() - same):abs():max() <= 1e-5 * same:max())
        count = count + 1
      end
      assert.equal(#BURSTS, count)
    end)
  end)

  it("chooses the shortest samples that one coherent DM does not smear, and warns if they are given shorter", function()
    local volts = ws.open(path)
    for _, range in ipairs { { 0, 3 }, { 0, 30 }, { 56, 58 } } do
      local h = volts:filterbank({ min_dm = range[1], max_dm = range[2] }).header
      local smearing_s = (range[2] - h.coherent_dm) / 2.41e-4 * (299.5 ^ -2 - (299.5 + h.chan_width_mhz) ^ -2)
      assert.equal((range[1] + range[2]) / 2, h.coherent_dm)
      assert.is_true(smearing_s <= h.tsamp_s and smearing_s > h.tsamp_s / 4.1)
    end
    local coarse = shell '"$0" -e "ws.open(\'$F\'):filterbank{max_dm = 30, tsamp_s = 256e-6, nchan = 8}"'
    assert.matches("leaves up to 579.* of smearing", coarse.stderr)
  end)

  it("needs no data from later than 0.75 s after a sweep, and finishes on a signal", function()
    local line = "mkfifo p; %s p --out a & exec 3>p; head -c %d $F >&3; until_rows 2 a.csv; cat a.csv >&2; "
      .. "kill $!; wait $!"
    local result, folder = shell(line:format(SEARCH, bytes_to(2.95)))
    assert.equal(0, result.status)
    assert.is_truthy(result.stderr:find(rows_of(expected)[2].id, 1, true))
    assert_bursts(ws.load(folder .. "a.csv"):sort "time_s", { BURSTS[1], BURSTS[2] })
  end)

  it("is replayed, gives --on-pulse a filterbank, and ends at a second header", function()
    local hook = support.write(support.tmpfile "hook.lua", "return function(row, cutout) "
      .. 'print("saw", row.header.nchan, cutout.header.nchan, cutout.header.coherent_dm) end')
    local result = shell(('{ "$0" replay $F --speed 50; head -c 9000 $F; } | %s - --on-pulse %s'):format(SEARCH, hook))
    assert.same({ 1, expected }, { result.status, result.stdout })
    assert.matches("a new header came after 400000%d ", result.stderr)
    assert.equal(#BURSTS, select(2, result.stderr:gsub("saw\t32\t32\t15", "")))
    assert.equal(bytes_to(2 * LENGTH_S), #shell('"$0" replay $F --speed 1e6 --times 2').stdout)
  end)

  it("lists what it skips to keep up, and finds what is in the rest", function()
    local found = live.behind(path, bytes_to(3), trials, { max_lag_s = 1.9, max_width_s = 0.01 })
    assert.equal(1, #found.coverage.skipped)
    local rows = found:sort "time_s"
    assert_bursts({ rows[#rows] }, { BURSTS[3] })
  end)

  it("reads a PSRDADA ring", function()
    if shell("command -v dada_db && command -v dada_diskdb").status ~= 0 then
      support.skip "no PSRDADA"
    end
    local line = "K=$(printf %%x $((0x7e000000 + 2 * $$))); dada_db -k $K -b 262144 -n 8 || exit; "
      .. "trap 'dada_db -k $K -d' EXIT; dada_diskdb -k $K -f $F -s & %s dada:$K >rows"
    local result, folder = shell(line:format(SEARCH))
    assert.equal(0, result.status, result.stderr)
    assert.equal(expected, support.read(folder .. "rows"))
  end)

  it("follows a folder across an overlap, a mere repeat and a gap, as it searches the files together", function()
    local parts, bytes = support.tmpdir(), support.read(path)
    bytes = bytes .. bytes:sub(HEADER_BYTES + 1, bytes_to(0.6)) -- so that the last row comes before the end
    for i, span in pairs { { 0, 1.001 }, { 1, 2.1 }, [4] = { 2.600001, 4.6 }, [3] = { 2.0995, 2.1 } } do
      local from = bytes_to(span[1])
      local keys = ("OBS_OFFSET %d\nOBS_OVERLAP 4000\n"):format(from - HEADER_BYTES)
      local header = bytes:sub(1, HEADER_BYTES):gsub("OBS_OFFSET 0\n", keys):sub(1, HEADER_BYTES)
      support.write(("%s/part%d.dada"):format(parts, i), header .. bytes:sub(from + 1, bytes_to(span[2])))
    end
    local together = shell(("%s %s/part[124]* --live"):format(SEARCH, parts)).stdout
    local line = "P=%s; mkdir d; cp $P/part1.* d; head -c 6000 $P/part2.* >d/part2.dada; "
      .. "%s d --follow --idle-s 600 >rows & sleep 0.5; tail -c +6001 $P/part2.* >>d/part2.dada; "
      .. "until_rows 1 rows; cp $P/part3.* d; touch -d '1 min ago' d/*; "
      .. '"$0" replay $P/part4.* --speed 10 --to d/part4.dada; until_rows 2 rows; kill $!; wait $!; cat rows'
    local result = shell(line:format(parts, SEARCH))
    assert.equal(together, result.stdout)
    assert_bursts(rows_of(together), { BURSTS[1], BURSTS[3] })
    assert.matches("a gap of 0.500001 s at 2.1", result.stderr)
  end)
end)
