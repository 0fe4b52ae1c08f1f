-- Filtering, sorting, joining and grouping tables.
local c = require "ws.c.column"
local check = require "ws.check"
local declare = require "ws.declare"
local format = require "ws.format"
local lists = require "ws.lists"
local tables = require "ws.table"

---@param t table
---@param rows ws.Column
---@return table
local function take(t, rows)
  local state, columns = tables.state(t), {}
  local is_all = #rows == #t and rows == c.range(1, #t)
  for name, column in pairs(state.columns) do
    columns[name] = is_all and column or c.take(column, rows)
  end
  return tables.like(t, state.names, columns, #rows)
end

---@param t table
---@param names string|string[]
---@return ws.Column[] columns
---@return string[] names
local function columns_named(t, names)
  local list, columns = type(names) == "string" and { names } or names, {}
  ---@cast list string[]
  if #list == 0 then
    check.fail "name at least one column"
  end
  for i, name in ipairs(list) do
    columns[i] = tables.stored_column(t, name)
  end
  return columns, list
end

---@param t table
---@param name string
---@param wanted any
---@return fun(column: ws.Column): ws.Column rows that pass, from part of the column
local function condition(t, name, wanted)
  local first = tables.stored_column(t, name)[1]
  local kind = first == nil and "any" or type(first)
  if type(wanted) ~= "table" or kind == "string" or kind == "boolean" then
    check.value("table:filter", { name, kind }, wanted)
    return function(column)
      return #column > 0 and c.pair({ column }, { c.repeated(wanted, 1) }) or column
    end
  end
  local limits = check.options("table:filter's " .. name, { { "min", "number" }, { "max", "number" } }, wanted)
  return function(column)
    return c.within(column, limits.min or -math.huge, limits.max or math.huge)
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
    if type(test) == "function" then
      local rows = {}
      for row = 1, #t do
        rows[#rows + 1] = test(t[row]) and row or nil
      end
      return take(t, c.from_list(rows, #rows))
    end
    local rows = c.range(1, #t)
    for name, wanted in pairs(test) do
      rows = c.take(rows, condition(t, name, wanted)(c.take(tables.stored_column(t, name), rows)))
    end
    return take(t, rows)
  end,
}

declare.define {
  name = "table:sort",
  help = "Order the rows by one or more columns. Ties keep their order, and NaN goes last.",
  args = { { "by", "string|string[]", help = "the column, or columns" } },
  options = { { "descending", "boolean", default = false, help = "largest first" } },
  returns = "table",
  example = 'found:sort "time_s"',
  run = function(t, by, opt)
    return take(t, c.sort(columns_named(t, by), opt.descending))
  end,
}

declare.define {
  name = "table:head",
  help = "Keep the first rows.",
  args = { { "count", "integer", default = 10, min = 0, help = "at most this many" } },
  returns = "table",
  example = "found:head(5)",
  run = function(t, count)
    return take(t, c.range(1, math.min(count, #t)))
  end,
}

declare.define {
  name = "table:select",
  help = "Keep these columns, in this order.",
  args = { { "names", "string|string[]", help = "the column, or columns" } },
  returns = "table",
  example = 'found:select{"time_s", "dm", "snr"}',
  run = function(t, names)
    local state, _, list = tables.state(t), columns_named(t, names)
    return tables.from_columns(lists.pick(state.columns, list), #t, list, state.inputs, state.units)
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
---@return ws.Column
local function new_column(t, name, source)
  source = tables.as_list(source)
  if type(source) == "table" and #source ~= #t then
    check.fail("table:with: %s has %d values, for %s", name, #source, format.count(#t, "row"))
  end
  local values = type(source) == "table" and source or c.repeated(source, #t) or { source }
  for row = 1, type(source) == "function" and #t or 0 do
    values[row] = source(t[row])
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
    local copy = tables.like(t, tables.state(t).names, tables.state(t).columns, #t)
    local state, keeps_kind = tables.state(copy), true
    for name, source in pairs(added) do
      local old, new = state.columns[name], new_column(t, name, source)
      keeps_kind = keeps_kind and not (old and (type(old[1]) ~= type(new[1]) or name == getmetatable(t).__key_column))
      state.columns[name], state.units[name] = new, nil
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
    local keys, key_names = columns_named(t, opt.on)
    local other_keys = columns_named(other, opt.on)
    for i, name in ipairs(#t > 0 and #other > 0 and key_names or {}) do
      local own, theirs = keys[i][1], other_keys[i][1]
      if type(own) ~= type(theirs) then
        local message = "table:join: '%s' holds %ss in this table and %ss in the other, so no rows can match"
        check.fail(message, name, type(own), type(theirs))
      end
    end
    local units = lists.merge(tables.common_units({ t, other }, key_names), tables.state(t).units)
    local left, right = c.pair(keys, other_keys, opt.unmatched)
    local state, is_key = tables.state(take(t, left)), lists.places(key_names)
    local names = { table.unpack(state.names) }
    for _, name in ipairs(tables.state(other).names) do
      if not is_key[name] then
        local values, unit = c.take(tables.stored_column(other, name), right), tables.state(other).units[name]
        while state.columns[name] do
          name = name .. "_2"
        end
        names[#names + 1], state.columns[name], units[name] = name, values, unit
      end
    end
    return tables.from_columns(state.columns, #left, names, tables.inputs_of { t, other }, units)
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
    local groups, first_rows, sizes = c.group(columns)
    local counted, summaries = lists.places(names).count and "count_2" or "count", {}
    local rows, last = summary and c.sort { groups }, 0
    for n, size in ipairs(summary and sizes or {}) do
      local more = summary(take(t, c.take(rows, c.range(last + 1, last + size)))) or {}
      check.value("table:group", { "what summary returns", "record" }, more)
      summaries[n], last = lists.merge({ [counted] = size }, more), last + size
    end
    local grouped = tables.state(tables.from_rows(summaries, {})).columns
    grouped[counted] = grouped[counted] or sizes
    for i, name in ipairs(names) do
      grouped[name] = c.take(columns[i], first_rows)
    end
    local order = lists.append({ table.unpack(names) }, { counted })
    return tables.from_columns(grouped, #sizes, order, tables.state(t).inputs, tables.common_units({ t }, names))
  end,
}
