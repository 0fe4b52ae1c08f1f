local fixtures = require "support.fixtures"
local support = require "support"

local YELLOW = "253;231;37"

-- Runs code that plots to a pipe. Returns the text's lines, and each row's cells as {glyph, colours}.
local function screen(code, path)
  local script = ("obs = ws.open %q %s"):format(path or fixtures.observation { nsamp = 512, bursts = {} }, code)
  local result = support.run { "--quiet", "--device", "cpu", "-e", script, env = { COLORTERM = "truecolor" } }
  assert.equal(0, result.status, result.stderr)
  local rows = {}
  for line in result.stdout:gmatch "(.-)\n" do
    local row, state = {}, {}
    for escape, text in ("\27[0m" .. line):gmatch "\27%[([%d;]*)m([^\27]*)" do
      state[escape:sub(1, 1)] = escape
      for glyph in text:gmatch(utf8.charpattern) do
        row[#row + 1] = { glyph = glyph, colours = (glyph == "▀" and state["3"] or "") .. " " .. (state["4"] or "") }
      end
    end
    rows[#rows + 1] = row
  end
  return (result.stdout:gsub("\27%[[%d;]*m", "")), rows
end

-- Reads a place on the screen off the last panel's own ticks, as a person would.
local function read_off(text, rows)
  local lines, across, up, axis_row = {}, {}, {}, nil
  for line in text:gsub("−", "-"):gmatch "(.-)\n" do
    lines[#lines + 1] = line
    if line:find "└" then
      axis_row = #lines
    end
  end
  local top = axis_row - 1
  while lines[top]:find "┤" or lines[top]:find "│" do
    up[#up + 1] = lines[top]:find "┤" and { top, tonumber(lines[top]:match "[%d.-]+") } or nil
    top = top - 1
  end
  local labels = lines[axis_row + 1]:gmatch "%S+"
  for column, cell in ipairs(rows[axis_row]) do
    across[#across + 1] = cell.glyph == "┬" and { column, tonumber((labels())) } or nil
  end
  local function scale(ticks)
    local step = (ticks[#ticks][2] - ticks[1][2]) / (ticks[#ticks][1] - ticks[1][1])
    return function(place)
      return ticks[1][2] + (place - ticks[1][1]) * step, math.abs(step)
    end
  end
  return scale(across), scale(up), top + 1, axis_row - 1, #rows[axis_row]
end

-- Calls `visit` with the data coordinates, and a cell's size in them, of every cell of the last colour.
local function each_bright_cell(text, rows, visit)
  local x_of, y_of, top, bottom, right = read_off(text, rows)
  local count = 0
  for row = top, bottom do
    for column = 1, right do
      if rows[row][column] and rows[row][column].colours:find(YELLOW, 1, true) then
        local x, dx = x_of(column)
        count = count + 1
        visit(x, dx, y_of(row))
      end
    end
  end
  return count
end

local function png_size(path)
  return { (">I4"):unpack(support.read(path), 17), ((">I4"):unpack(support.read(path), 21)) }
end

describe("a burst shows at its time", function()
  local BURST = { time_s = 2.1, dm = 600, width_s = 0.003, snr = 150 }
  for _, case in ipairs {
    { "with every channel a row", "obs:slice{from_s = 2, to_s = 2.16}:plot{dm = 600, high = 8}" },
    { "with channels in two groups", "obs:slice{from_s = 2, to_s = 2.16}:plot{dm = 600, nchan = 2, high = 40}" },
    { "with groups that leave a remainder", "obs:slice{from_s = 2, to_s = 2.3}:plot{dm = 600, nchan = 7, high = 15}" },
    { "in the bottom of the band alone", "obs:slice{from_s = 2, to_s = 2.16, to_mhz = 1290}:plot{dm = 600, high = 6}" },
    {
      "after a mask and downsampling",
      'obs:downsample{time = 2, channels = 2}:slice{from_s = 2, to_s = 2.3}:mask"1450-1500":plot{dm = 600, high = 8}',
    },
    { "after cleaning", "obs:clean():slice{from_s = 2, to_s = 2.16}:plot{dm = 600, high = 8}" },
  } do
    for _, ascending in ipairs { false, true } do
      it(case[1] .. (ascending and ", band ascending" or ""), function()
        local path = fixtures.observation { nsamp = 4000, ascending = ascending, bursts = { BURST } }
        local text, rows = screen(case[2], path)
        local count = each_bright_cell(text, rows, function(time_s, cell_s)
          assert.near(BURST.time_s, time_s, 1.5 * cell_s + BURST.width_s)
        end)
        assert.is_true(count >= 8, count)
      end)
    end
  end

  it("and frequency", function()
    local narrow = fixtures.with(BURST, { from_mhz = 1280, to_mhz = 1320 })
    local path = fixtures.observation { nsamp = 4000, bursts = { narrow } }
    local text, rows = screen("obs:slice{from_s = 2, to_s = 2.16}:plot{dm = 600, high = 8}", path)
    assert.is_true(0 < each_bright_cell(text, rows, function(_, _, freq_mhz, cell_mhz)
      assert.near(1300, freq_mhz, 20 + 1.5 * cell_mhz)
    end))
  end)

  it("and DM in the DM-time plane, though it is far narrower than a pixel", function()
    local path = fixtures.observation { nsamp = 4000, bursts = { fixtures.with(BURST, { width_s = 0.001, snr = 24 }) } }
    local code = "obs:dedisperse(ws.dm_plan(obs, {min_dm = 200, max_dm = 900})):slice{from_s = 1}:plot()"
    local text, rows = screen(code, path)
    assert.is_true(0 < each_bright_cell(text, rows, function(time_s, cell_s, dm, cell_dm)
      assert.near(2.1, time_s, 1.5 * cell_s)
      assert.near(600, dm, 1.5 * cell_dm)
    end))
  end)
end)

describe("a waterfall", function()
  it("keeps its contrast beside strong interference", function()
    local path = fixtures.observation { nsamp = 512, nbits = 32, bursts = {}, edit = function(t, spectrum)
      spectrum[40], spectrum[41] = 1e9 * (t % 7), t % 50 == 0 and 1e12 or spectrum[41]
    end }
    local _, rows = screen("obs:plot()", path)
    local colours, count = {}, 0
    for _, cell in ipairs(rows[#rows - 6]) do
      count, colours[cell.colours] = count + (colours[cell.colours] and 0 or 1), true
    end
    assert.is_true(count > 50, count)
  end)

  it("shows a mask in grey, where it is", function()
    local text, rows = screen 'obs:mask"1300-1350":plot()'
    local _, y_of, top, bottom = read_off(text, rows)
    for row = top, bottom do
      local freq_mhz, cell_mhz = y_of(row)
      local grey = rows[row][40].colours:find "200;200;200" ~= nil
      local inside_mhz = 25 - math.abs(freq_mhz - 1325)
      assert.is_true(grey == (inside_mhz > 0) or math.abs(inside_mhz) < 1.5 * cell_mhz)
    end
    assert.matches("20% masked or missing", text, 1, true)
  end)

  it("of 500 GB is sampled, in little memory, and says so", function()
    local path = fixtures.observation { nchan = 4096, nsamp = 64, width_mhz = 0.1, tsamp_s = 5e-5, bursts = {} }
    assert.equal(0, support.exec { "truncate", "-s", "+500G", path }.status)
    local text = screen('obs:plot() print(io.open"/proc/self/status":read"a")', path)
    assert.matches("sampled: only the first", text)
    assert.is_true(tonumber(text:match "VmHWM:%s*(%d+)") < 400000)
  end)

  it("samples a long cleaned stream from end to end", function()
    local path = fixtures.observation { nchan = 4096, nsamp = 64, width_mhz = 0.1, tsamp_s = 0.01, bursts = {} }
    assert.equal(0, support.exec { "truncate", "-s", "+4G", path }.status)
    local text = screen("obs:clean():plot()", path)
    assert.matches("is drawn across each", text)
    assert.matches("10000", text) -- a tick of the time axis
  end)

  it("takes each stretch of a sampled stream from its own place", function()
    local function value(t)
      return t
    end
    local obs = ws.open(fixtures.observation { nchan = 2, nsamp = 1200, nbits = 32, value = value })
    local c = require "ws.c.dynspec"
    local cut <close> = c.read(obs, { bin = 100, take = 2, stretch = 4, columns = 12 })
    local sums = c.sums(cut, {})[1]
    local samples = (sums - sums[1]) / (sums[2] - sums[1]) * 2
    assert.same({ 0, 2, 4, 6, 400, 402, 404, 406, 800, 802, 804, 806 }, samples:round():totable())
  end)

  it("ends an uncleaned series, and its spectrum, with the last whole sweep", function()
    local path = fixtures.observation { nsamp = 4000, bursts = {} }
    assert.matches("without the last 250 ms", screen("obs:dedisperse(300):plot()", path))
    assert.not_matches("run off", screen("obs:clean():dedisperse(300):plot()", path))
    assert.not_matches("run off", screen("obs:dedisperse(300):slice{to_s = 1}:plot()", path))
    assert.matches("it falls because", screen("obs:slice{to_s = 0.2}:dedisperse(300):plot()", path))
    assert.is_true(ws.array(ws.open(path):dedisperse(300):spectrum().power):max() < 15)
  end)

  it("does not label uneven channels as if they were even", function()
    local freqs_mhz = { 1500, 1499, 1201, 1200 }
    local path = fixtures.observation { format = "fits", nchan = 4, nsamp = 500, freqs_mhz = freqs_mhz, bursts = {} }
    assert.matches("Channel (uneven in frequency)", screen("obs:plot()", path), 1, true)
  end)
end)

describe("a figure", function()
  local obs, found
  setup(function()
    obs = ws.open(fixtures.observation { nsamp = 4000, bursts = { { time_s = 2.1 } } })
    found = obs:dedisperse(ws.dm_plan(obs, { min_dm = 250, max_dm = 350 })):pulses()
  end)

  it("is written in the format and size asked for", function()
    local folder = support.tmpdir()
    obs:plot(folder .. "/a.PNG", { width_in = 4, height_in = 3, dpi = 50 })
    assert.same({ 200, 150 }, png_size(folder .. "/a.PNG"))
    found:plot(folder .. "/a.pdf")
    assert.matches("^%%PDF.*DejaVuSans.*%%%%EOF\n$", support.read(folder .. "/a.pdf"))
    found:plot(folder .. "/a.svg", { title = "<script>" })
    assert.matches("<svg .*</svg>\n$", support.read(folder .. "/a.svg"))
    assert.not_matches("<script", support.read(folder .. "/a.svg"))
  end)

  it("is the same with any number of threads, and with no fonts or font settings", function()
    local code = ("ws.open%q:plot(arg[1], {dm = 300})"):format(obs.description[1].files[1].path)
    local folder = support.tmpdir()
    local bare = { FONTCONFIG_FILE = folder .. "/none", FONTCONFIG_PATH = folder, HOME = folder }
    assert.equal("", support.run { "--threads", 1, "-e", code, "--", "a.png", cwd = folder }.stderr)
    assert.equal("", support.run { "--threads", 3, "-e", code, "--", "b.png", cwd = folder, env = bare }.stderr)
    assert.is_true(support.read(folder .. "/a.png") == support.read(folder .. "/b.png"))
  end)

  it("loads cairo only when it needs to", function()
    local code = 'ws.array{1, 2}:plot(arg[1]) print(io.open"/proc/self/maps":read"a":find"libcairo" ~= nil)'
    assert.matches("false\n$", support.run { "-e", code }.stdout)
    assert.matches("true\n$", support.run { "-e", code, "--", support.tmpfile "a.png" }.stdout)
  end)

  it("refuses what it cannot do, and leaves no file", function()
    local path = support.tmpfile "a.png"
    for message, attempt in pairs {
      ["a plot is written as .png, .pdf or .svg"] = function() obs:plot(path .. ".jpg") end,
      ["folder does not exist"] = function() obs:plot(path .. "/b.png") end,
      ["at most 12000 pixels"] = function() obs:plot(path, { width_in = 40, dpi = 1200 }) end,
      ["low must be below high"] = function() obs:plot(path, { low = 3, high = 1 }) end,
      ["already dedispersed"] = function() obs:dedisperse(1):plot(path, { dm = 3 }) end,
      ["did you mean 'snr'"] = function() found:plot(path, { y = "srn" }) end,
      ["does not hold numbers"] = function() ws.table { a = { "x" } }:plot(path, { y = "a" }) end,
      ["one or two axes"] = function() ws.zeros { 2, 2, 2 }:plot(path) end,
      ["x has 3 values"] = function() ws.zeros(2):plot(path, { x = { 1, 2, 3 } }) end,
    } do
      assert.matches(message, select(2, pcall(attempt)), 1, true)
    end
    assert.is_false(support.exists(path))
  end)

  it("copes with empty, constant, huge and missing values", function()
    local nan, path = 0 / 0, support.tmpfile "a.png"
    local plottable = { found:head(0), found:select { "dm", "snr" }, obs:bandpass():head(0), obs:spectrum():head(1) }
    local extremes = { { -1e308, 1e308 }, { 1e-320, 2e-320 }, { 1, 1 + 1e-15 }, { -1, 1 / 0, 2 } }
    for _, values in ipairs { { 1 }, { 0, 0 }, { nan, nan }, table.unpack(extremes) } do
      for _, made in ipairs { ws.array(values), ws.array { values, values }, ws.table { a = values, b = values } } do
        plottable[#plottable + 1] = made
      end
    end
    local short, narrow = obs:slice { to_s = 0.002 }, obs:slice { to_mhz = 1245 }
    for _, stream in ipairs { short, narrow, obs:dedisperse { 5, 5 }, obs:dedisperse(300) } do
      plottable[#plottable + 1] = stream
    end
    plottable[#plottable + 1] = ws.dm_plan(obs, { max_dm = 0 })
    for _, value in ipairs(plottable) do
      value:plot(path, { dpi = 30 })
      assert.same({ 210, 135 }, png_size(path))
      os.remove(path)
    end
    ws.array { -1, 0, 1e-200, 1e200 }:plot(path, { log_y = true, log_x = true })
    ws.array { -1, 0 }:plot(path, { log_y = true })
  end)

  it("keeps one high value among a million", function()
    local text = screen "a = ws.zeros(1000000) a[654321] = 1 a:plot()"
    assert.matches("1.0┤[ ]+\226[\160-\163]", text)
  end)

  it("shows a header's text as text", function()
    local header = { source_name = "\27]0;x\a\255\194\155<b>é" }
    local path = fixtures.observation { nsamp = 512, bursts = {}, header = header }
    assert.matches("^%?%]0;x%?+<b>é", (screen("obs:plot()", path)))
    ws.open(path):plot(support.tmpfile "a.pdf")
  end)
end)

describe("ticks", function()
  local ticks = require "ws.plot.ticks"

  it("are round, and say what they mark", function()
    assert.same({ "−0.5", "0.0", "0.5", "1.0" }, ticks.choose({ from = -0.6, to = 1.1 }, 5).labels)
    assert.same({ "0.1", "1", "10", "100" }, ticks.choose({ from = 0.05, to = 300, log = true }, 5).labels)
    math.randomseed(1)
    for _ = 1, 500 do
      local span = 10 ^ (24 * math.random() - 12)
      local from = span * 10 ^ (9 * math.random() - 2) * (math.random(2) * 2 - 3)
      local chosen = ticks.choose({ from = from, to = from + span }, math.random(2, 9))
      local unit
      assert.is_true(#chosen.major >= 2 and #chosen.major <= 9)
      for i, value in ipairs(chosen.major) do
        local said = tonumber((chosen.labels[i]:gsub("−", "-")))
        local ratio = said ~= 0 and 10 ^ math.floor(math.log(value / said, 10) + 0.5) or nil
        unit = unit or chosen.factor == "" and 1 or ratio
        assert.near(value, said * (unit or 1), 1e-4 * span)
        assert.near(from + span / 2, value, 0.5001 * span)
      end
    end
  end)
end)

describe("the terminal", function()
  for _, case in ipairs {
    { "kitty", "\27P>|kitty(0.26.5)\27\\\27[6;20;10t\27[?62;c", {} },
    { "iterm2", "\27P>|iTerm2 3.5.0\27\\\27[?64;1;2;4;6c", {} },
    { "sixel", "\27P>|XTerm(379)\27\\\27[?63;1;2;4;6;9;15;22c", { TERM = "xterm" } },
    { "sixel", "\27[?62;4c", {} },
    { "blocks", "\27[?64;1;2;14;44c", { TERM = "xterm-256color" } },
    { "blocks", "\27P>|tmux 3.4\27\\\27[?1;2;4c", { LC_TERMINAL = "iTerm2" } },
    { "blocks", "\27[?1;2c", { TERM = "screen", LC_TERMINAL = "iTerm2" } },
    { "kitty", "", { TERM = "xterm-kitty" } },
  } do
    it(("gets %s after answering %q"):format(case[1], case[2]), function()
      local graphics = require("ws.plot.terminal").interpret(case[2], function(name)
        return case[3][name]
      end)
      assert.equal(case[1], graphics.protocol)
    end)
  end
end)

describe("a report", function()
  it("is one page with the list, the coverage and the figures, in which a header's text stays text", function()
    local header = { source_name = '<script>alert("x")</script>' }
    local bursts = { { time_s = 1 }, { time_s = 3, snr = 40 } }
    local path = fixtures.observation { nsamp = 4000, header = header, bursts = bursts }
    local out = support.tmpfile "found"
    assert.equal(0, support.run { "search", path, "--max-dm", 400, "--report", "--out", out }.status)
    local html, images = support.read(out .. ".html"):gsub('[src=]*"data:image/png;base64,iVBOR[%w+/=]+"', "")
    assert.equal(4, images)
    assert.not_matches("src=", html)
    assert.not_matches("<script>alert", html)
    assert.matches("<h1>&lt;script&gt;alert(&quot;x&quot;)", html, 1, true)
    assert.matches("<dt>DMs searched</dt><dd>0 to 400", html, 1, true)
    assert.near(3, require("support.pages").rows(out .. ".html")[1].time_s, 0.002)
  end)

  it("is written when nothing was found, and needs a name", function()
    local path, out = fixtures.observation { nsamp = 512, bursts = {} }, support.tmpfile "found"
    assert.equal(0, support.run { "search", path, "--max-dm", 50, "--report", "--out", out }.status)
    assert.matches("0 candidates", support.read(out .. ".html"))
    assert.equal(2, support.run { "search", path, "--report" }.status)
  end)
end)

describe("an image of an array", function()
  it("is placed by its ranges, and can run downward", function()
    local opt = { x_range = { 100, 140 }, y_range = { 0, 1 }, y_down = true }
    local panel = require("ws.plot.columns").array(ws.zeros { 3, 2 }, opt)[1]
    assert.same({ 90, 150, 1.5, -0.5 }, { panel.x.from, panel.x.to, panel.y.from, panel.y.to })
    assert.same({ -0.5, 1.5 }, { panel[1].y0, panel[1].y1 })
    assert.error_matches(function()
      ws.zeros { 3, 2 }:plot(support.tmpfile "a.png", { x_range = { 1, 1 } })
    end, "two different numbers")
  end)
end)
