-- Filtering, sorting, joining and grouping tables.
local check = require "ws.check"
local declare = require "ws.declare"
local format = require "ws.format"
local lists = require "ws.lists"
local tables = require "ws.table"

---@param t table
---@param rows integer[]
---@return table
local function take(t, rows)
  local state, columns = tables.state(t), {}
  for name, column in pairs(state.columns) do
    columns[name] = lists.take(column, rows)
  end
  return tables.like(t, state.names, columns, #rows)
end

---@param t table
---@param names string|string[]
---@return any[][] columns
---@return string[] names
local function columns_named(t, names)
  local list, columns = type(names) == "string" and { names } or names, {}
  ---@cast list string[]
  if #list == 0 then
    check.fail "name at least one column"
  end
  for i, name in ipairs(list) do
    columns[i] = tables.column(t, name)
  end
  return columns, list
end

---The numbers of the rows that share each key, and those lists in order of first appearance.
---@param t table
---@param names string|string[]
---@return table<string, integer[]> by_key
---@return integer[][] groups
---@return string[] keys each row's
local function index_rows(t, names)
  local columns = columns_named(t, names)
  local keys = {}
  for row = 1, #t do
    local parts = {}
    for i, column in ipairs(columns) do
      local value = column[row]
      parts[i] = format.literal(type(value) == "number" and math.tointeger(value) or value)
    end
    keys[row] = table.concat(parts, ",")
  end
  local groups, by_key = lists.group(lists.up_to(#t), function(row) return keys[row] end)
  return by_key, groups, keys
end

---@param t table
---@param name string
---@param wanted any
---@return fun(row: integer): boolean
local function condition(t, name, wanted)
  local column = tables.column(t, name)
  local kind = column[1] == nil and "any" or type(column[1])
  if type(wanted) ~= "table" or kind == "string" or kind == "boolean" then
    check.value("table:filter", { name, kind }, wanted)
    return function(row)
      return column[row] == wanted
    end
  end
  local limits = check.options("table:filter's " .. name, { { "min", "number" }, { "max", "number" } }, wanted)
  return function(row)
    return column[row] >= (limits.min or -math.huge) and column[row] <= (limits.max or math.huge)
  end
end

declare.define {
  name = "table:filter",
  help = "Keep the rows that pass a test.",
  args = {
    {
      "test",
      "function|record",
      help = "a function of a row; or by column, a value to equal or inclusive limits `{min =, max =}`",
    },
  },
  returns = "table",
  example = "found:filter{dm = {min = 100}}:filter(function(row) return row.width_s < 0.01 end)",
  run = function(t, test)
    local conditions, rows = {}, {}
    if type(test) == "function" then
      conditions[1] = function(row)
        return test(t[row])
      end
    else
      for name, wanted in pairs(test) do
        conditions[#conditions + 1] = condition(t, name, wanted)
      end
    end
    for row = 1, #t do
      local passed = true
      for _, passes in ipairs(conditions) do
        passed = passed and passes(row)
      end
      rows[#rows + 1] = passed and row or nil
    end
    return take(t, rows)
  end,
}

---Whether `a` comes first; nil for a tie.
---@param a any
---@param b any
---@param descending boolean
---@return boolean?
local function precedes(a, b, descending)
  if a == b or a ~= a and b ~= b then
    return nil
  elseif a ~= a or b ~= b then
    return b ~= b
  elseif type(a) == "boolean" then
    return b ~= descending
  end
  return (a < b) ~= descending
end

declare.define {
  name = "table:sort",
  help = "Order the rows by one or more columns. Ties keep their order, and NaN goes last.",
  args = { { "by", "string|string[]", help = "the column, or columns" } },
  options = { { "descending", "boolean", default = false, help = "largest first" } },
  returns = "table",
  example = 'found:sort "time_s"',
  run = function(t, by, opt)
    local columns, rows = columns_named(t, by), lists.up_to(#t)
    table.sort(rows, function(a, b)
      for _, column in ipairs(columns) do
        local first = precedes(column[a], column[b], opt.descending)
        if first ~= nil then
          return first
        end
      end
      return a < b
    end)
    return take(t, rows)
  end,
}

declare.define {
  name = "table:head",
  help = "Keep the first rows.",
  args = { { "count", "integer", default = 10, min = 0, help = "at most this many" } },
  returns = "table",
  example = "found:head(5)",
  run = function(t, count)
    return take(t, lists.up_to(math.min(count, #t)))
  end,
}

declare.define {
  name = "table:select",
  help = "Keep these columns, in this order.",
  args = { { "names", "string|string[]", help = "the column, or columns" } },
  returns = "table",
  example = 'found:select{"time_s", "dm", "snr"}',
  run = function(t, names)
    local _, list = columns_named(t, names)
    return tables.from_columns(lists.pick(tables.state(t).columns, list), #t, list, tables.state(t).inputs)
  end,
}

declare.define {
  name = "table:totable",
  help = "Copy the rows into a Lua list of plain tables, which may be changed. `ws.table` takes such a list.",
  returns = "list",
  example = "rows = found:totable()\nrows[1].dm = 475",
  run = function(t)
    local rows = {}
    for i = 1, #t do
      rows[i] = tables.row(t, i)
    end
    return rows
  end,
}

---@param t table
---@param name string
---@param source any
---@return any[]
local function new_column(t, name, source)
  source = tables.as_list(source)
  if type(source) == "table" and #source ~= #t then
    check.fail("table:with: %s has %d values, for %s", name, #source, format.count(#t, "row"))
  end
  local values = type(source) == "table" and source or {}
  for row = 1, values ~= source and #t or 0 do
    if type(source) == "function" then
      values[row] = source(t[row])
    else
      values[row] = source
    end
  end
  return tables.checked_column(name, values, #t)
end

declare.define {
  name = "table:with",
  help = "Add or replace columns. A search's result becomes a plain table if a column changes its type.",
  args = { { "columns", "record", help = "by name: a list or array, a function of a row, or one value for all rows" } },
  returns = "table",
  example = "found:with{beam = 28, width_ms = function(row) return 1000 * row.width_s end}",
  run = function(t, added)
    local copy = take(t, lists.up_to(#t))
    local state, keeps_kind = tables.state(copy), true
    for name, source in pairs(added) do
      local old, new = state.columns[name], new_column(t, name, source)
      keeps_kind = keeps_kind and not (old and (type(old[1]) ~= type(new[1]) or name == getmetatable(t).__key_column))
      state.columns[name] = new
    end
    state.names = lists.ordered_names(state.names, added)
    return keeps_kind and copy or tables.new(state)
  end,
}

declare.define {
  name = "table:append",
  help = "Put another table's rows after these. A column that one of them lacks is filled with NaN or nothing.",
  args = { { "other", "table", help = "the rows to add" } },
  returns = "table",
  example = "found:with{beam = 1}:append(found:with{beam = 2})",
  run = function(t, other)
    return tables.concatenate { t, other }
  end,
}

---The pairs of rows with equal keys. An unmatched row on the left is paired with row 0.
---@param t table
---@param other table
---@param on string|string[]
---@param unmatched boolean
---@return integer[] left
---@return integer[] right
local function pair_rows(t, other, on, unmatched)
  local partners, keys = index_rows(other, on), select(3, index_rows(t, on))
  local left, right = {}, {}
  for row, key in ipairs(keys) do
    for _, partner in ipairs(partners[key] or { unmatched and 0 or nil }) do
      left[#left + 1], right[#right + 1] = row, partner
    end
  end
  return left, right
end

declare.define {
  name = "table:join",
  help = "Pair each row with the rows of another table that have equal keys. If a name is taken, the other "
    .. "table's column gains `_2`.",
  args = { { "other", "table", help = "the table to look rows up in" } },
  options = {
    { "on", "string|string[]", required = true, help = "the key column, or columns" },
    { "unmatched", "boolean", default = false, help = "also keep this table's rows that have no partner" },
  },
  returns = "table",
  example = 'found:with{beam = 2}:join(ws.table{beam = {1, 2}, ra_deg = {187.2, 187.9}}, {on = "beam"})',
  run = function(t, other, opt)
    local left, right = pair_rows(t, other, opt.on, opt.unmatched)
    local state, is_key = tables.state(take(t, left)), lists.places((select(2, columns_named(t, opt.on))))
    local names = { table.unpack(state.names) }
    for _, name in ipairs(tables.state(other).names) do
      if not is_key[name] then
        local values = lists.take(tables.column(other, name), right)
        while state.columns[name] do
          name = name .. "_2"
        end
        names[#names + 1], state.columns[name] = name, values
      end
    end
    return tables.from_columns(state.columns, #left, names, tables.inputs_of { t, other })
  end,
}

declare.define {
  name = "table:group",
  help = "Give one row for each distinct key, in order of first appearance, with the `count` of its rows.",
  args = {
    { "by", "string|string[]", help = "the key column, or columns" },
    { "summary", "function", optional = true, help = "takes a group's rows, and returns more named values" },
  },
  returns = "table",
  example = 'found:with{beam = 1}:group("beam", function(rows) return {best_snr = rows[1].snr} end)',
  run = function(t, by, summary)
    local columns, names = columns_named(t, by)
    local rows, counted = {}, lists.places(names).count and "count_2" or "count"
    for n, group in ipairs(select(2, index_rows(t, by))) do
      local row = { [counted] = #group }
      local more = summary and summary(take(t, group)) or {}
      lists.merge(row, check.value("table:group", { "what summary returns", "record" }, more))
      for i, name in ipairs(names) do
        row[name] = columns[i][group[1]]
      end
      rows[n] = row
    end
    return tables.from_rows(rows, lists.append({ table.unpack(names) }, { counted }), tables.state(t).inputs)
  end,
}
