local support = require "support"

local function sample()
  return ws.table({
    name = { "a", "b", "c", "d" },
    dm = { 30.5, 10.25, 0 / 0, 10.25 },
    beam = { 1, 2, 1, 3 },
  }, { columns = { "name" } })
end

local function names(t)
  return table.concat(t.name)
end

local function load_text(text)
  return ws.load(support.write(support.tmpfile "t.csv", text))
end

describe("a table", function()
  it("gives rows, columns and its length", function()
    local t = sample()
    assert.equal(4, #t)
    assert.same({ "name", "beam", "dm" }, t.columns)
    assert.same({ name = "b", dm = 10.25, beam = 2 }, t[2])
    assert.are_not.same(t[1], t[2])
    assert.same({ 1, 2, 1, 3 }, t.beam)
    assert.is_nil(t[0])
    assert.is_nil(t[5])
  end)

  it("is compared by its contents in tests", function()
    assert.same(ws.table { a = { 1, 2 } }, ws.table { { a = 1 }, { a = 2 } })
    assert.are_not.same(ws.table { a = { 1, 2 } }, ws.table { a = { 1, 3 } })
  end)

  it("fills what a row lacks", function()
    local t = ws.table { { x = 1, ok = true }, { note = "late" } }
    assert.same({ true, false }, t.ok)
    assert.same({ "", "late" }, t.note)
    assert.is_true(t[2].x ~= t[2].x)
  end)

  it("refuses ragged and mixed columns, and changes in place", function()
    assert.error_matches(function()
      ws.table { a = { 1 }, b = { 1, 2 } }
    end, "'a' has 1 values and 'b' has 2")
    assert.error_matches(function()
      ws.table { a = { 1, "x" } }
    end, "row 2")
    assert.error_matches(function()
      sample().snr = {}
    end, "t:with")
  end)

  it("keeps its rows whole whatever is done to a column's list", function()
    local t = ws.table { dm = { 100, 200, 300 }, snr = { 30, 20, 10 } }
    local sorted = t.snr
    table.sort(sorted)
    table.remove(t.dm)
    assert.same({ 10, 20, 30 }, sorted)
    assert.same({ { 100, 200, 300 }, { 30, 20, 10 } }, { t.dm, t.snr })
    assert.same({ dm = 100, snr = 30 }, t:totable()[1])
  end)

  it("does not copy a long column for every row of a loop, and still gives each reader its own list", function()
    local t, filled = ws.table { x = ws.range(50000, 1, { step = -1 }) }, 0
    for i = 1, #t do
      local list = t.x
      filled = filled + (next(list) and 1 or 0)
      assert(list[i] == 50001 - i and #list == 50000)
    end
    assert.is_true(filled < 1000)
    local sorted, other = t.x, t.x
    table.sort(sorted)
    assert.error_matches(function() t.x[2] = 5 end, "this change would be lost")
    assert.same({ 1, 50000, 49999, 50000 }, { sorted[1], other[1], t.x[2], t[1].x })
    assert.same({ 2, 50000 }, ws.array({ t.x, t.x }).shape)
    assert.same({ 50000, 49999 }, { ws.table({ y = t.x })[1].y, t:with({ y = t.x })[2].y })
    assert.same({ 50000, 50000 }, ws.map({ t.x, t.x }, rawlen, { workers = 2 }))
  end)

  it("gives rows that can be kept, changed and made into a table", function()
    local found, rows = sample(), {}
    for i = 1, #found do
      rows[i] = found[i]
      rows[i].twice, rows[i].dm = 2 * found[i].dm, 0
    end
    assert.same({ { "name", "beam", "dm", "twice" }, 61, 0 }, { ws.table(rows).columns, rows[1].twice, rows[1].dm })
    assert.same({ sample().columns, 30.5 }, { found.columns, found[1].dm })
    assert.error_matches(function() found[1].dm = 5 end, "this change would be lost")
    assert.error_matches(function() found[1].a, found[2].a = 5, 6 end, "this change would be lost")
  end)

  it("warns of a changed row or column that is thrown away, and of no other", function()
    for code, warns in pairs {
      ["for _, row in ipairs(t) do row.dm = 2 * row.dm end"] = true,
      ["row = t[1] row.dm = 5"] = true,
      ["t:filter(function(row) row.dm = 5 end)"] = true,
      ["t.dm[2] = 5 assert(t.dm[2] == 1)"] = true,
      ["for i = 1, #t do t.dm[i] = t.n[i] end"] = true,
      ["local row = t[1] row.dm = 5 assert(row.dm == 5 and t[1].dm == 3)"] = false,
      ["ws.table(ws.map(t, function(row) row.dm = 5 return row end, {workers = 1}))"] = false,
      ["local list = t.dm table.sort(list) list = t.n table.insert(list, 4)"] = false,
      ["local list = t.dm list[2] = 5 t = t:with{dm = list}"] = false,
    } do
      local result = support.run { "--sandbox", "-e", "t = ws.table{dm = {3, 1, 2}, n = {7, 0/0, 9}} " .. code }
      assert.same({ code, 0, warns }, { code, result.status, result.stderr:find "it is a copy" ~= nil })
    end
    local typed = "t = ws.table{dm = {1}}\nrow = t[1]\nrow.dm = 5\n"
    assert.equal("", support.run({ stdin = typed .. "row.dm\n" }).stderr)
    assert.matches("it is a copy.*later", support.run({ stdin = typed .. "t.dm[1] = 5\nerror 'later'\n" }).stderr)
  end)

  it("gives rows that serve as records, here and in workers", function()
    local t = ws.table({ to = { 2, 3 }, from = { 1, 2 } }, { columns = { "to" } })
    assert.same({ 2, 3 }, ws.range(1, 4):slice(t[2]):totable())
    assert.same(t, ws.table(ws.map(t, function(row) return row end, { workers = 2 })))
    assert.equal("{to = 2, from = 1}", require("ws.show").text(t[1]))
  end)

  it("filters by function, value and limits", function()
    assert.equal("ac", names(sample():filter { beam = 1 }))
    assert.equal("bd", names(sample():filter { dm = { min = 10.25, max = 30 } }))
    assert.equal("d", names(sample():filter { dm = { max = 30 }, name = "d" }))
    assert.equal("d", names(sample():filter(function(row)
      return row.beam > 2
    end)))
    assert.error_matches(function()
      sample():filter { baem = 1 }
    end, "did you mean 'beam'")
    assert.error_matches(function()
      sample():filter { beam = "1" }
    end, "must be a finite number")
  end)

  it("sorts stably, with NaN last either way", function()
    assert.equal("bdac", names(sample():sort "dm"))
    assert.equal("abdc", names(sample():sort("dm", { descending = true })))
    assert.equal("adbc", names(sample():sort({ "dm", "beam" }, { descending = true })))
  end)

  it("adds, selects and appends without touching the original", function()
    local t = sample()
    local more = t:with {
      seen = false,
      twice = function(row)
        return 2 * row.beam
      end,
    }
    assert.same({ 2, 4, 2, 6 }, more.twice)
    assert.same({ false, false, false, false }, more.seen)
    assert.same({ "name", "beam", "dm" }, t.columns)
    assert.same({ "twice", "name" }, more:select({ "twice", "name" }).columns)
    assert.equal("ababcd", names(t:head(2):append(more)))
  end)

  it("joins as a nested loop does", function()
    math.randomseed(4)
    local left, right, expected = {}, {}, {}
    for i = 1, 60 do
      left[i] = { a = math.random(5), b = math.random(4), id = i }
      right[i] = { a = math.random(6) + 0.0, b = math.random(3), id = -i }
    end
    for _, l in ipairs(left) do
      for _, r in ipairs(right) do
        expected[#expected + 1] = l.a == r.a and l.b == r.b and { a = l.a, b = l.b, id = l.id, id_2 = r.id } or nil
      end
    end
    assert.same(ws.table(expected), ws.table(left):join(ws.table(right), { on = { "a", "b" } }))
  end)

  it("appends a column of nothing but gaps to one of any type", function()
    local blank, full = load_text "n,dm\n1,\n2,\n":with { name = 0 / 0 }, ws.table { { n = 3, dm = 5, name = "a" } }
    local all = ws.table { n = { 1, 2, 3 }, dm = { 0 / 0, 0 / 0, 5 }, name = { "", "", "a" } }
    assert.same(all, blank:append(full))
    assert.same(all, full:append(blank):sort "n")
    assert.error_matches(function() full:append(ws.table { dm = { "", "x" } }) end, "only numbers")
  end)

  it("refuses to join numbers to text", function()
    local numbered, named = ws.table { beam = { 1 } }, ws.table { beam = { "1" } }
    assert.error_matches(function() numbered:join(named, { on = "beam" }) end, "numbers in this table and strings")
    assert.equal(0, #numbered:join(named:head(0), { on = "beam" }))
  end)

  it("prints long integers whole, and cuts text between characters", function()
    local text = tostring(ws.table { id = { 4295806720123456789, 0 / 0 } })
    assert.matches("4295806720123456789", text)
    assert.matches(("é"):rep(57) .. "...", tostring(ws.table { name = { ("é"):rep(70) } }), 1, true)
  end)

  it("takes arrays as columns", function()
    local t = ws.table { x = ws.array { 1, 2 } }
    assert.same({ 10, 20 }, t:with { y = ws.array(t.x) * 10 }.y)
  end)

  it("keeps unmatched rows on request", function()
    local joined = sample():join(ws.table { beam = { 1 }, feed = { "centre" } }, { on = "beam", unmatched = true })
    assert.same({ "centre", "", "centre", "" }, joined.feed)
  end)

  it("groups in order of first appearance", function()
    local groups = sample():group("beam", function(rows)
      return { members = names(rows) }
    end)
    assert.same(ws.table { beam = { 1, 2, 3 }, count = { 2, 1, 1 }, members = { "ac", "b", "d" } }, groups)
  end)

  it("prints a long table's ends, aligned", function()
    local rows = {}
    for i = 1, 1000 do
      rows[i] = { x = i / 4 }
    end
    local text = tostring(ws.table(rows))
    assert.matches("table of 1000 rows\n", text)
    assert.matches("\n     1    0.25\n", text, 1, true)
    assert.matches("\n  1000  250.00$", text)
    assert.equal(15, select(2, text:gsub("\n", "")))
  end)
end)

describe("CSV", function()
  it("gives back every number and string that was saved", function()
    math.randomseed(9)
    local pieces, rows = { "a", ",", '"', "\n", " ", ";", "=", "'", "-", "#", "\t", "é", "脉" }, {}
    for i = 1, 300 do
      local text = ""
      for _ = 0, math.random(4) do
        text = text .. pieces[math.random(#pieces)]
      end
      local x = (math.random() - 0.5) * 10 ^ math.random(-20, 20)
      rows[i] = { a_text = text, x = x, mjd = 58682 + math.random(), n = math.random(0), flag = i % 3 == 0 }
    end
    local path = support.tmpfile "round.csv"
    ws.table(rows):save(path)
    assert.same(ws.table(rows), ws.load(path))
  end)

  it("gives back text that looks like something else, in any company and without a warning", function()
    local texts = { "0531", "NA", "1e5", "true", "", " a", " 7 ", "nan", "inf", "-", "-5", "+1", "1,5", "1,234", "'1,5",
      ".5", "1 234", "2 s", "\u{2212}3", "Total", "=1", "'", "a,1", "1;2", "1|2", "# a", "null", "1,234.5", "1e3,5",
      "\u{a0}1", "a\r\nb", "\r=1" }
    local session, path = require "ws.c.session", support.tmpfile "t.csv"
    local mark, csv = session.count_warnings(), require "ws.table.csv"
    local _ <close> = require("ws.record.io_log").pause() -- so that one file can be read and replaced
    for _, first in ipairs(texts) do
      for _, second in ipairs(texts) do
        for _, others in ipairs { {}, { n = { 1.125, 1.125 } }, { word = { "a", "b" } } } do
          local t = ws.table { time_s = { first, second } }:with(others)
          assert.same(t, csv.load(support.write(path, csv.encode(require("ws.table").state(t)))))
        end
      end
    end
    assert.equal(mark, session.count_warnings())
  end)

  it("marks text only by quotes, which other programs remove", function()
    local path = support.tmpfile "t.csv"
    ws.table { name = { "0531", "crab" }, note = { "a", "b" } }:save(path)
    assert.equal('name,note\n"0531",a\n"crab",b\n', support.read(path))
  end)

  it("keeps text from becoming a formula", function()
    local path = support.tmpfile "t.csv"
    ws.table({ ["=name"] = { "=1+1", "@x", "-2+3" }, x = { -1, 2.0, 0 / 0 } }):save(path)
    assert.equal("'=name,x\n'=1+1,-1\n'@x,2.0\n'-2+3,nan\n", support.read(path))
    ws.table({ name = { "a;=1\t+2\n@3" } }):save(path)
    assert.equal('name\n"a;\'=1\t\'+2\n\'@3"\n', support.read(path))
  end)

  for how, text in pairs {
    ["Windows line ends and a byte-order mark"] = "\239\187\191dm,name\r\n1.5,a\r\n20,b\r\n",
    ["UTF-16"] = "\255\254" .. ("dm\tname\r\n1.5\ta\r\n20\tb\r\n"):gsub(".", "%0\0"),
    ["mixed line ends"] = 'Title\rdm,name\n1.5,a\r\n20,"b"\n',
    ["a quote within its title"] = '"Bright" bursts, 12" dish, 2024\ndm,name\n1.5,a\n20,b\n',
    ["semicolons and decimal commas"] = "dm;name\n1,5;a\n20;b\n",
    ["tabs and capitals"] = "DM\tName\n1.5\ta\n20\tb",
    ["a padded title and empty rows"] = "My bursts,\n,\ndm,name\n1.5,a\n,\n20,b\n\n",
    ["a title with a comma"] = "Bursts, by DM, 2024\ndm,name\n1.5,a\n20,b\n",
    ["comments, spaces and quotes"] = '# made by hand, today\n dm , "name"\n"1.5", a \n20,"b"\n',
    ["quotes around everything"] = '"dm","name"\n"1.5","a"\n"20","b"\n',
    ["a separator at the end of each row"] = "dm,name,\n1.5,a,\n20,b,\n",
    ["a separator at the end of data rows only"] = "dm,name\n1.5,a,\n20,b,\n",
  } do
    it("reads " .. how, function()
      assert.same(ws.table { dm = { 1.5, 20 }, name = { "a", "b" } }, load_text(text))
    end)
  end

  for message, text in pairs {
    ["line 3: 1 value, but the header has 2"] = "a,b\n1,2\n3\n",
    ["line 2: 3 values, but the header has 2"] = "a,b\n1,2,3\n4,5,6\n",
    ["line 2: a quote is never closed"] = 'a,b\n1,"2\n',
    ["two columns are named 'a'"] = "a,a\n1,2\n",
    ["found numbers"] = "1,2\n3,4\n",
    ["decimals or thousands"] = 'a,b\n"1,234",2\n',
    ["line 2: this looks like a second row of names or units"] = "time,dm\ns,\n1,2\n",
    ["line 2: this looks like a second row"] = "burst,fit\ntime_s,dm\n1,2\n",
    ["'1.200' has a point that may mark"] = "a;b\n1,5;1.200\n",
    ["UTF-16"] = "\255\254a\0b",
    ["is empty"] = " \n\n",
  } do
    it("says: " .. message, function()
      assert.error_matches(function()
        load_text(text)
      end, message, 1, true)
    end)
  end

  for how, text in pairs {
    ["thousands commas"] = 'time_s,n\n"1,234.5","45,000"\n2.029,"1,000,000"\n',
    ["thousands points"] = "time_s;n\n1.234,5;45.000\n2,029;1.000.000\n",
    ["thousands spaces"] = "time_s;n\n1\u{a0}234,5;45 000\n2,029;1 000 000\n",
    ["the column's unit in its cells"] = "time_s,n\n1234.5 s,45000\n2.029s,1000000\n",
    ["a unit beside decimal commas"] = "time_s;n\n1234,5 s;45000\n2,029 s;1000000\n",
    ["a row of totals"] = "time_s,n\n1234.5,45000\n2.029,1000000\nTotal,1045000\n",
  } do
    it("reads " .. how, function()
      assert.same(ws.table { time_s = { 1234.5, 2.029 }, n = { 45000, 1000000 } }, load_text(text))
    end)
  end

  it("drops a last row named Total only if it is one, and a unit only if it is the column's", function()
    assert.same({ 1, 2 }, load_text("name,n\na,1\nb,2\nTotal,3\n").n)
    assert.same({ 1, 2, 7 }, load_text("method,n\na,1\nb,2\nsum,7\n").n)
    assert.same({ "2 ms" }, load_text("width_s,n\n2 ms,1\n").width_s)
  end)

  it("reads TOPCAT's infinities, the gaps of Astropy and pandas, and names in NumPy's comment", function()
    local t = load_text "# a,b\n1,2\nInfinity,--\n-Infinity,<NA>\n"
    assert.same(ws.table { a = { 1, 1 / 0, -1 / 0 }, b = { 2, 0 / 0, 0 / 0 } }, t)
  end)

  it("warns if what it takes for names may be a row", function()
    local session = require "ws.c.session"
    local mark = session.count_warnings()
    load_text "B0329+54,26.7\nB1937+21,71\n"
    assert.matches("line 1 holds a number", session.warnings_since(mark)[1])
  end)

  it("warns of numbers that it leaves as text", function()
    local session = require "ws.c.session"
    local mark = session.count_warnings()
    local t = load_text "Pulse width,name\n2 ms,20180916B\n3 ms,20121102A\n"
    assert.same({ "2 ms", "3 ms" }, t.pulse_width)
    assert.equal(1, #session.warnings_since(mark))
    assert.matches("line 2, column 'pulse_width': '2 ms' is not a number", session.warnings_since(mark)[1])
  end)

  it("never replaces the file that it was read from", function()
    local path = support.write(support.tmpfile "t.csv", "a\n1\n2\n")
    assert.error_matches(function()
      ws.load(path):head(1):save(path)
    end, "will not be replaced")
    assert.equal("a\n1\n2\n", support.read(path))
  end)
end)

describe("a table in plain text", function()
  for how, text in pairs {
    ["aligned by blanks"] = "  t     v\n0.25  1800  \n\n 1.5   900",
    ["aligned by tabs"] = "t\t\tv\r\n0.25\t1800\r\n1.5\t\t900\r\n",
    ["under a title and a rule"] = "Velocity picks\nT V\n---- ---\n0.25 1800\n1.5 900\n",
    ["under a title with a comma"] = "Picks, line 7\nt v\n0.25 1800\n1.5 900\n",
    ["with decimal commas"] = "t v\n0,25 1800\n1,5 900\n",
    ["with names in a comment"] = "# Picks\n#t v\n0.25 1800\n  #1 1\n1.5 900\n",
    ["with commas and blanks"] = "Velocity picks\nt, v\n0.25, 1800\n1.5, 900\n",
  } do
    it("is read " .. how, function()
      local path = support.write(support.tmpfile "t.txt", text)
      assert.same(ws.table { t = { 0.25, 1.5 }, v = { 1800, 900 } }, ws.load(path))
    end)
  end

  it("keeps quoted words and bracketed units together, under any name", function()
    local path = support.write(support.tmpfile "t.dat", 'rock  t (ms)\n"sea bed" 250\nchalk 900\n')
    local t = ws.load(path, { format = "txt" })
    assert.same({ { "sea bed", "chalk" }, { 250, 900 } }, { t.rock, t["t_(ms)"] })
  end)

  it("does not take a row with a missing number for the names", function()
    assert.same({ "a", "b" }, ws.load(support.write(support.tmpfile "t.txt", "name dm\na NA\nb 30\n")).name)
  end)

  it("is refused without names, or with a short row", function()
    for text, message in pairs {
      ["0 1500\n1 2300\n"] = "line 1: expected a row of column names",
      ["cdp t v\n7 0 1500\n  1 2300\n  2 2500\n"] = "line 3: 2 values, but the header has 3",
    } do
      assert.error_matches(function() ws.load(support.write(support.tmpfile "t.txt", text)) end, message, 1, true)
    end
  end)
end)
