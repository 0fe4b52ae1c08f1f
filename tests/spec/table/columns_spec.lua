-- Random tables, against plain Lua lists and against themselves after saving.
local format = require "ws.format"
local lists = require "ws.lists"
local session = require "ws.c.session"
local support = require "support"

local function one_of(choices)
  return choices[math.random(#choices)]
end

local function any_float()
  return (string.unpack("d", string.pack("i8", math.random(0))))
end

local PIECES = lists.append({ "\n", "\r", " ", "\t", " s", "\u{a0}", "\u{2212}", "\u{feff}" },
  lists.split [[a Z , " ; | = ' - + # . 1 000 é 脉 NA nan inf inity true Total sep= \ _s]])

local function any_text()
  local text = ""
  for _ = 1, math.random(0, 4) do
    text = text .. one_of(PIECES)
  end
  return text
end

local KINDS = {
  any_float,
  any_text,
  any_text,
  function() return math.random(0) end,
  function() return math.random(2) == 1 end,
  function() return one_of { 1, 1.0, 1.125, -0.0, 0, 0 / 0, 1 / 0, -1 / 0, 1 << 53, (1 << 53) + 1, 2 ^ 53, -3 } end,
}

local function column_of(make, count)
  return lists.map(lists.up_to(count), function() return make() end)
end

describe("a random table", function()
  local function check_saving(extension, rounds, any_name, stored)
    local _ <close> = require("ws.record.io_log").pause()
    local mark, path = session.count_warnings(), support.tmpfile("t." .. extension)
    for round = 1, rounds do
      math.randomseed(round)
      local count, columns = math.random(0, 4), {}
      for _ = 1, math.random(0, 4) do
        columns[any_name()] = column_of(one_of(KINDS), count)
      end
      local t = ws.table(columns)
      t:save(path)
      local ok, back = pcall(ws.load, path)
      local case = ("round %d: %s"):format(round, ok and format.literal(columns) or back)
      assert(ok and #back == #t and #back.columns == #t.columns, case)
      for i, name in ipairs(t.columns) do
        local loaded_name, values = back.columns[i], lists.map(columns[name], stored, columns[name])
        assert(name == "" or loaded_name == name or loaded_name == name:lower():gsub(" +", "_"), case)
        assert(format.literal(values) == format.literal(lists.map(back:totable(), loaded_name)), case)
      end
    end
    assert.equal(mark, session.count_warnings())
  end

  -- A binary column with any float in it is all floats.
  local function as_binary(value, column)
    local has_float = lists.find(column, function(other) return math.type(other) == "float" end)
    return has_float and math.type(value) == "integer" and value + 0.0 or value
  end

  local ROUNDS = tonumber(os.getenv "FUZZ_ROUNDS" or "300")

  it("loads again from CSV", function()
    check_saving("csv", ROUNDS, any_text, function(value) return value end)
  end)

  it("loads again from .npy", function()
    check_saving("npy", ROUNDS // 4, any_text, as_binary)
  end)

  it("loads again from FITS, where text has no trailing blanks", function()
    local names = { "a", "A", "1", "x y", "'", "dm" }
    check_saving("fits", ROUNDS // 4, function() return one_of(names) end, function(value, column)
      return type(value) == "string" and value:gsub(" +$", "") or as_binary(value, column)
    end)
  end)

  it("sorts and groups as its rows do in Lua", function()
    local function same(a, b)
      return a == b or a ~= a and b ~= b
    end
    for round = 1, 60 do
      math.randomseed(round)
      local t = ws.table { a = column_of(one_of(KINDS), 40), b = column_of(one_of(KINDS), 40), n = lists.up_to(40) }
      local rows, descending, firsts = t:totable(), round % 2 == 0, {}
      for _, row in ipairs(rows) do
        local first = lists.find(firsts, function(other) return same(row.a, other.a) and same(row.b, other.b) end)
        firsts[#firsts + 1] = not first and row or nil
        first = first or row
        first.count = (first.count or 0) + 1
      end
      assert.same(lists.map(firsts, "count"), t:group { "a", "b" }.count)
      table.sort(rows, function(x, y)
        local key = not same(x.a, y.a) and "a" or not same(x.b, y.b) and "b"
        if not key then
          return x.n < y.n
        end
        local a, b = x[key], y[key]
        return b ~= b or a == a and (b == true or type(a) ~= "boolean" and a < b) ~= descending
      end)
      assert.same(lists.map(rows, "n"), t:sort({ "a", "b" }, { descending = descending }).n)
    end
  end)

  it("stays as it was when tables are appended to it, in any order", function()
    math.randomseed(1)
    local made = { { ws.table {}, {} } }
    for i = 1, 200 do
      local row = { text = any_text(), x = one_of { i, i + 0.5 } }
      local a, b = one_of { one_of(made), made[#made] }, one_of { one_of(made), { ws.table { row }, { row } } }
      if #a[2] + #b[2] < 50 then
        local first = i % 7 == 0 and a[1]:head(50) or a[1]
        made[#made + 1] = { first:append(b[1]), lists.append({ table.unpack(a[2]) }, b[2]) }
      end
    end
    for _, each in ipairs(made) do
      assert.equal(format.literal(each[2]), format.literal(each[1]:totable()))
    end
  end)
end)

describe("a number in CSV", function()
  it("has the first of 15, 16 and 17 digits that reads back", function()
    math.randomseed(2)
    local values = { 0.0, -0.0, 1 / 0, -1 / 0 }
    for power = -1074, 1023 do
      lists.append(values, { 2 ^ power, any_float(), math.random() * 10 ^ (power % 30 - 8), math.random(1e6) / 1000 })
    end
    for power = -30, 30 do
      lists.append(values, { 10 ^ power, -(10 ^ power) * (1 - 2 ^ -53) })
    end
    for _, value in ipairs(values) do
      local text = lists.find(lists.map({ "%.15g", "%.16g", "%.17g" }, string.format, value), function(digits)
        return tonumber(digits) == value
      end) or value ~= value and "nan" or ("%g"):format(value)
      assert.equal(text:find "^-?%d+$" and text .. ".0" or text, format.exact(value))
    end
  end)
end)

describe("a long file", function()
  local ROWS = 20000
  local function long(row, last)
    return lists.append(lists.map(lists.up_to(ROWS), function(i) return row:format(i, i) end), { last })
  end

  for _, ending in ipairs { "\n", "\r\n", "\r" } do
    it(("is read in pieces, with lines that end in %q"):format(ending):gsub("\n", "n"), function()
      local text = "\u{feff}Title\nn,late,note\n" .. table.concat(long('%d,0%d,"a\n# b"\n', '# c\n0,x,15"'))
      local t = ws.load(support.write(support.tmpfile "t.csv", (text:gsub("\n", ending))))
      assert.same({ n = 0, late = "x", note = '15"' }, t[ROWS + 1])
      assert.same(ws.table { n = lists.up_to(ROWS) }, t:head(ROWS):select "n")
      assert.same({ "01", ROWS }, { t[1].late, #t:filter { note = "a\n# b" } })
    end)
  end

  it("has a fault's line named", function()
    local path = support.write(support.tmpfile "t.csv", "a;b\n" .. table.concat(long("%d,25;%d,125\n", "1;2;3\n")))
    assert.error_matches(function() ws.load(path) end, "line " .. ROWS + 2 .. ": 3 values")
  end)

  it("is refused at once if memory cannot hold it", function()
    local text = support.write(support.tmpfile "u.csv", "a,b\n" .. ("1,2\n"):rep(1 << 17))
    support.exec { "truncate", "-s", "1G", text }
    local result = support.run_capped(1 << 20, { "--no-record", "-e", ("ws.load %q"):format(text) })
    assert.matches("u.csv: not enough memory: the table needs about 6%d%d%d MiB", result.stderr)
  end)

  it("comes back from every format", function()
    local t = ws.table { n = lists.up_to(ROWS), x = column_of(any_float, ROWS) }
    t = t:with { id = function(row) return "é" .. row.n end }
    for _, name in ipairs { "t.csv", "t.npy", "t.fits" } do
      local path = support.tmpfile(name)
      t:save(path)
      assert.same(t, ws.load(path))
    end
  end)
end)

it("loads its exports for other programs again, with or without rows", function()
  local obs = ws.open(require("support.formats").small { path = support.tmpfile "a.fil" })
  local t = ws.table { {
    file = "./a.ar", site = "pks", freq_mhz = 1400.5, error_s = 1.5e-6, mjd_day = 60000, mjd_s = 12345.678901234,
    snr = 20.5, length_s = 8, time_s = 0.01, dm = 30.5, width_s = 0.002,
  } }
  for _, name in ipairs { "t.cand", "t.singlepulse", "t.tim" } do
    for count = 0, 1 do
      local path = support.tmpfile(name)
      t:head(count):save(path, { obs = obs })
      local back = ws.load(path)
      assert.same({ count, t:head(count).snr }, { #back, #back > 0 and back.snr or {} })
      local kept = name == "t.tim" and count == 1 and "freq_mhz error_s mjd_day mjd_s length_s" or ""
      for key in kept:gmatch "%S+" do
        assert.near(t[1][key], back[1][key], 1e-11)
      end
    end
  end
  local shifted = support.write(support.tmpfile "t.tim", "FORMAT 1\nTIME 1\n")
  assert.error_matches(function() ws.load(shifted) end, "line 2: expected a time of arrival")
end)

it("refuses at once a join too large for memory", function()
  local t = ws.table { key = ws.zeros { 500000 } }
  assert.error_matches(function() t:join(t, { on = "key" }) end, "not enough memory")
end)
