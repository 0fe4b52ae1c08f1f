-- Many files and beams: what is joined, what is found, and what happens to bad files.
local fixtures = require "support.fixtures"
local lfs = require "lfs"
local search = require "support.search"
local support = require "support"
local warnings = require "ws.warnings"

local SMALL = { nchan = 32, width_mhz = 8, nsamp = 3000, bursts = { { time_s = 1.5 } } }

local function write(folder, name, options)
  return fixtures.observation(fixtures.with(SMALL, fixtures.with({ path = folder .. "/" .. name }, options or {})))
end

-- The groups as text, such as "a_0001 a_0002 | b", and the warnings.
local function grouping(files, options)
  local groups, caught = warnings.catch(ws.group, files, options)
  local texts = {}
  for i, group in ipairs(require("ws.table").state(groups).extra.list) do
    texts[i] = {}
    for n, part in ipairs(group.parts) do
      texts[i][n] = part.file:match "([^/]*)%.%w+$"
    end
    texts[i] = table.concat(texts[i], " ")
  end
  return table.concat(texts, " | "), table.concat(caught, "\n"), groups
end

local function batch(folder, ...)
  return support.run { cwd = folder, env = { DISPLAY = "" }, "batch", "--max-dm", 400, "--min-snr", 8, ... }
end

describe("grouping", function()
  local folder
  before_each(function()
    folder = support.tmpdir()
  end)

  local function at(name, start_s, header, more)
    local options = { nsamp = 1000, bursts = {}, start_s = start_s, header = header }
    return write(folder, name .. ".fil", fixtures.with(options, more or {}))
  end

  it("joins each beam's parts, given in any order", function()
    local one, two = { ibeam = 1 }, { ibeam = 2 }
    local files = { at("d", 2, two), at("b", 1, two), at("c", 2, one), at("a", 1, one) }
    local text, _, groups = grouping(files)
    assert.equal("b d | a c", text)
    assert.same({ 2, 1 }, groups.beam)
  end)

  it("keeps other days, sources, pointings and bands apart", function()
    local here = { src_raj = 120000.0, src_dej = 100000.0 }
    at("a", 1, here)
    for _, other in ipairs {
      { 2, here, { mjd = 60001 } },
      { 100, here },
      { 2, fixtures.with(here, { source_name = "other" }) },
      { 2, fixtures.with(here, { src_dej = 100300.0 }) },
      { 2, fixtures.with(here, { src_raj = 120012.0 }) },
      { 2, here, { top_mhz = 1400 } },
      { 1.5, here },
    } do
      at("b", table.unpack(other))
      assert.equal("a | b", (grouping(folder)))
    end
  end)

  it("numbers the beams of FAST's snapshots, and keeps their pointings apart", function()
    for _, format in ipairs { "fits", "fil" } do
      local files = {}
      for i, name in ipairs { "G-M07-P1-c32b1", "G-M12-P1-c32b1", "G-M07-P2-c32b1", "G-M12-P2-c32b1" } do
        local header = format == "fits" and { TELESCOP = "FAST" } or {}
        local options = { format = format, nsamp = 1000, bursts = {}, start_s = i > 2 and 21 or 0, header = header }
        files[i] = write(folder, name .. "." .. format, options)
      end
      assert.same({ 7, 12, 7, 12 }, select(3, grouping(files)).beam)
    end
  end)

  it("follows a drift scan, and bridges a missing file unless told not to", function()
    at("a", 1, { src_raj = 120000.0, src_dej = 0.0 })
    at("b", 31, { src_raj = 120030.08, src_dej = 0.0 })
    local text, said, groups = grouping(folder)
    assert.same({ "a b", 29 }, { text, groups[1].missing_s })
    assert.matches("gap of 29 s", said)
    assert.equal("a | b", (grouping(folder, { max_gap_s = 0 })))
  end)

  it("tells beams with equal headers apart by their names, or says that it cannot", function()
    local files = { at("x1_part1", 1), at("x2_part1", 1), at("x2_part2", 2), at("x1_part2", 2) }
    assert.equal("x1_part1 x1_part2 | x2_part1 x2_part2", (grouping(files)))
    local text, said = grouping { files[1], files[2], at("y", 2) }
    assert.equal("x1_part1 | x2_part1 | y", text)
    assert.matches("y.fil may follow", said)
    local _, _, groups = grouping { at("J0_beam07", 1, { ibeam = 0 }), at("J0-M12_0001", 1, { ibeam = 0 }) }
    assert.same({ 7, 12 }, groups.beam)
    text, _, groups = grouping { at("beam_0003", 1), at("beam_0004", 2) }
    assert.same({ "beam_0003 beam_0004", 1 }, { text, groups[1].beam })
  end)

  it("cuts a group where the reader will not join it", function()
    local text, said = grouping { at("a", 1), at("b", 2), at("c", 3, nil, { signed = true }) }
    assert.equal("a b | c", text)
    assert.matches("signedness", said)
  end)

  it("takes folders, patterns and repeats, and says what it leaves out", function()
    assert(lfs.mkdir(folder .. "/夜 [1]"))
    at("夜 [1]/b", 2)
    support.write(folder .. "/notes.md", "")
    support.write(folder .. "/own.run.json", "") -- a run record, which needs no warning
    local a = at("a", 1)
    local text, said = grouping { folder, a }
    assert.equal("a b", text)
    assert.matches("passed over 1 file.*notes.md.*named twice", said)
    assert.equal("a b", (grouping { folder .. "/*.fil", folder .. "/*/" }))
    local _, _, groups = grouping { folder .. "/*.fits", support.tmpdir(), support.write(folder .. "/none.txt", "\n") }
    assert.same({ 0, 3 }, { #groups, #groups.failures })
  end)

  it("reads lists as people type them", function()
    local a, _ = at("a", 1), at("b c", 2)
    for _, text in ipairs {
      "a.fil\nb c.fil",
      "\u{feff}# night 1\r\n\r\n  a.fil  \r\n\"b c.fil\"\r\n",
      "Files for Monday\n" .. a .. "   # good\n'b c.fil'\n",
      "beam,file,note\n1,a.fil,fine\n2,b c.fil,\"wet, windy\"\n,,\n",
      "file;beam\na.fil;1\nb c.fil;2\n",
      "a.fil\t1\rb c.fil\t2\r",
      'a.fil "b c.fil"',
      "*.fil\n",
    } do
      local found, _, groups = grouping(support.write(folder .. "/list.txt", text))
      assert.same({ "a b c", 0 }, { found, #groups.failures }, text)
    end
    local _, said = grouping("@" .. support.write(folder .. "/list", "gone.fil\na.fil\nlost\nalso gone.fil\n"))
    assert.matches("gone.fil: No such.*/lost: No such.*/also gone.fil: No such", said)
  end)

  it("sorts real files", function()
    local names = { "askap_frb180417_beam28", "askap_frb180417_beam34", "parkes_uwl_8bit_part2" }
    names[4] = "parkes_uwl_8bit_part1"
    for i, name in ipairs(names) do
      names[i] = support.data("sigproc/" .. name .. ".fil")
    end
    local _, _, groups = grouping(names)
    assert.same({ { 28, 34, 0 }, { 1, 1, 2 } }, { groups.beam, groups.files })
  end)
end)

describe("whistler batch", function()
  it("finds bursts across the joins of files shorter than a sweep, as a search of them all does", function()
    local folder, parts = support.tmpdir(), { 200, 200, 200, 200, 200, 200, 200, 200, 200, 200, 1000 }
    local bursts, beams = { { { time_s = 0.59 } }, { { time_s = 1.41, dm = 380 } } }, {}
    for beam = 1, 2 do
      local options = { format = "fits", nsblk = 100, parts = parts, seed = beam, bursts = bursts[beam] }
      options.header = { TELESCOP = "FAST" }
      beams[beam] = write(folder, ("J0_tracking-M%02d.fits"):format(beam), options)
    end
    local result = batch(folder, "*.fits", "--out", "night/one")
    assert.equal(0, result.status, result.stderr)
    assert.matches("22 files in 2 groups.*M01_0001.fits to J0_tracking%-M01_0011.fits", result.stdout)
    local found = ws.load(folder .. "/night/one/candidates.csv")
    search.finds(found:filter { beam = 1 }, bursts[1])
    local row = search.finds(found:filter { beam = 2 }, bursts[2])
    assert.equal("J0_tracking-M02_0008.fits", row.file)
    assert.near(0.01, row.file_time_s, 0.004)
    local alone = support.run { "search", "--max-dm", 400, "--min-snr", 8, table.unpack(beams[2]) }
    assert.equal(alone.stdout, support.read(folder .. "/night/one/groups/002_J0_tracking-M02_0001.csv"))
  end)

  it("searches eight files of ten, names the corrupt and the missing one, and exits 1", function()
    local folder, words = support.tmpdir(), { "--out", "out", "--report", "corrupt<b>.fil", "missing.fil" }
    support.write(folder .. "/corrupt<b>.fil", support.read(write(folder, "x.fil")):sub(1, 60))
    for i = 1, 8 do
      local bursts = { { time_s = 0.2 * i }, { time_s = 2.4, dm = 100 } }
      words[#words + 1] = write(folder, i .. ".fil", { bursts = bursts })
    end
    local result = batch(folder, table.unpack(words))
    assert.equal(1, result.status)
    assert.matches("2 not searched:\n  corrupt<b>.fil: [^\n]*header[^\n]*\n  missing.fil: No such file", result.stderr)
    local found, files = ws.load(folder .. "/out/candidates.csv"), ws.load(folder .. "/out/files.csv")
    assert.same({ 1, 2, 3, 4, 5, 6, 7, 8 }, found:filter { multibeam = false }:sort("time_s").beam)
    assert.same({ 8, 8, 8, 8, 8, 8, 8, 8 }, found:filter { multibeam = true }.nbeams)
    assert.same({ 10, 8 }, { #files, #files:filter { error = "" } })
    local page = support.read(folder .. "/out/report.html")
    assert.matches("Not searched: corrupt&lt;b&gt;.fil", page, 1, true)
    assert.equal(17, select(2, page:gsub("data:image/png", "")))
  end)

  it("keeps apart two inputs of one name, and goes on past a search that fails", function()
    local folder = support.tmpdir()
    for i, name in ipairs { "a", "b" } do
      assert(lfs.mkdir(folder .. "/" .. name))
      write(folder, name .. "/beam.fil", { bursts = { { time_s = i } } })
    end
    write(folder, "low.fil", { top_mhz = 0.5, width_mhz = 0.01, bursts = {} })
    local result = batch(folder, "a/beam.fil", "low.fil", "b/beam.fil", "--out", "out", "--export", "heimdall")
    assert.equal(1, result.status)
    assert.matches("1 not searched:\n  low.fil: ", result.stderr)
    search.finds(ws.load(folder .. "/out/groups/001_beam.csv"), { { time_s = 1 } })
    search.finds(ws.load(folder .. "/out/groups/003_beam.csv"), { { time_s = 2 } })
    assert.is_true(support.exists(folder .. "/out/groups/003_beam.cand"))
    assert.same({ 1, 0, 1 }, ws.load(folder .. "/out/groups.csv").candidates)
  end)

  for _, workers in ipairs { 1, 2 } do
    it(("loses only the files that fail after they were opened, with %d workers"):format(workers), function()
      if workers > 1 then
        support.slow()
      end
      local folder, bursts = support.tmpdir(), { { time_s = 0.9 }, { time_s = 2.4 } }
      local parts = write(folder, "a b.fil", { parts = { 500, 1000, 500, 1000 }, bursts = bursts })
      write(folder, "other.fil", { top_mhz = 1400, bursts = {} })
      local groups = ws.group(folder)
      local night = search.with_settings({ workers = workers }, warnings.catch, groups.search, groups, function(obs)
        if obs.header.length_s > 2.9 and obs.header.freqs_mhz[1] > 1400 then
          io.open(parts[1], "w"):close()
          os.remove(parts[3])
        end
        return obs:clean():dedisperse(ws.dm_plan(obs, { max_dm = 400 })), { min_snr = 8 }
      end)
      assert.same({ parts[1], parts[3] }, night.failures:sort("file").file)
      assert.same({ parts[2], parts[4] }, night:sort("time_s").file)
      assert.near(0.4, night:sort("time_s").file_time_s[2], 0.004)
      assert.same({ 2, 0.5, "" }, { night.groups.files[1], night.groups.missing_s[1], night.groups.error[1] })
    end)
  end

  it("refuses a folder that another run has, and a file as its folder", function()
    local folder = support.tmpdir()
    ws.claim_folder(folder .. "/out")
    write(folder, "a.fil")
    assert.matches("out: another run is writing to this folder", batch(folder, "a.fil", "--out", "out").stderr)
    assert.is_false(support.exists(folder .. "/out/candidates.csv"))
    assert.matches("a.fil: is a file, not a folder", batch(folder, "a.fil", "--out", "a.fil").stderr)
  end)

  it("resumes with a report added, refuses other options, and keeps its results from a mistyped run", function()
    local folder = support.tmpdir()
    write(folder, "a.fil")
    assert.equal(0, batch(folder, "a.fil", "--out", "out").status)
    local expected = support.read(folder .. "/out/candidates.csv")
    local again = batch(folder, "a.fil", "--out", "out/", "--resume", "--max-beams", 2, "--report")
    assert.matches("resuming: 1 of 1", again.stderr)
    assert.matches("cannot resume", batch(folder, "a.fil", "--out", "out", "--resume", "--no-clean").stderr)
    assert.matches("left as they were", batch(folder, "a.fil", "--out", "out", "--mask", "typo.txt").stderr)
    assert.equal(expected, support.read(folder .. "/out/candidates.csv"))
  end)

  it("resumes after a file is repaired, but not after one that was searched has changed", function()
    local folder = support.tmpdir()
    support.write(folder .. "/a.fil", "cut short")
    write(folder, "b.fil", { start_s = 1000 })
    assert.equal(1, batch(folder, "a.fil", "b.fil", "--out", "out").status)
    write(folder, "a.fil", { bursts = { { time_s = 0.7 } } })
    local again = batch(folder, "a.fil", "b.fil", "--out", "out", "--resume")
    assert.equal(0, again.status, again.stderr)
    assert.matches("resuming: 1 of 2", again.stderr)
    batch(folder, "a.fil", "b.fil", "--out", "afresh")
    assert.equal(support.read(folder .. "/afresh/candidates.csv"), support.read(folder .. "/out/candidates.csv"))
    write(folder, "b.fil", { start_s = 1000, nsamp = 2000 })
    assert.matches("b.fil has changed since", batch(folder, "a.fil", "b.fil", "--out", "out", "--resume").stderr)
  end)

  it("matches beams with the options of ws.coincide", function()
    local folder = support.tmpdir()
    write(folder, "a.fil", { header = { ibeam = 1 } })
    write(folder, "b.fil", { header = { ibeam = 2 }, bursts = { { time_s = 1.7 } } })
    local function best(options)
      return ws.group(folder):search(function(obs)
        return obs:clean():dedisperse(300)
      end, options)[1]
    end
    assert.equal(1, best().nbeams)
    assert.equal(2, best({ slack_s = 0.3 }).nbeams_similar)
    assert.equal(1, best({ slack_s = 0.3, snr_share = 1 }).nbeams_similar)
  end)

  it("writes empty tables when nothing can be read, and nothing in a dry run", function()
    local folder = support.tmpdir()
    assert.equal(1, batch(folder, "missing.fil", "--out", "out", "--report").status)
    local csv = support.read(folder .. "/out/candidates.csv")
    assert.matches("^time_s,dm,snr,width_s,beam,[^\n]*,file,file_time_s\n$", csv)
    assert.matches("1 file in 1 group", batch(folder, write(folder, "a.fil"), "--out", "dry", "--dry-run").stdout)
    assert.is_false(support.exists(folder .. "/dry"))
    assert.matches("1 file in 1 group", batch(folder, "a.fil", "--dry-run").stdout)
    assert.matches("--out is required", batch(folder, "a.fil").stderr, 1, true)
  end)

  it("searches voltages beside filterbanks", function()
    local folder = support.tmpdir()
    local volts = support.simulate("v.dada", { "--band", 1400, 1, "--nsamples", 1 << 19, "--impulse", 0.2, 50, 2000 })
    local result = support.run { "batch", volts, write(folder, "a.fil"), "--max-dm", 320, "--out", folder, "--report" }
    assert.equal(0, result.status, result.stderr)
    local found = ws.load(folder .. "/candidates.csv")
    assert.near(0.2, found:filter { group_id = 1 }[1].time_s, 0.001)
    search.match(found:filter { group_id = 2 }, SMALL.bursts[1])
  end)
end)
