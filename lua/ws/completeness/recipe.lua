-- Runs a user's recipe on an injected stream, as far as its candidates.
local check = require "ws.check"
local declare = require "ws.declare"
local lists = require "ws.lists"
local sandbox = require "ws.record.sandbox"
local streams = require "ws.stream"
local tables = require "ws.table"
local watch = require "ws.record.watch"

local recipe = {}

local WRITERS = { "save", "plot", "report", "export", "save_folder" }

---@param value any
---@return boolean
function recipe.is_candidates(value)
  local columns = check.is(value, "table") and tables.state(value).columns
  return columns and columns.time_s and columns.dm and true or false
end

---Sets fields of tables, until the result is closed.
---@param changes {[1]: table, [2]: string, [3]: any}[]
---@return table
local function override(changes)
  local function swap(change)
    local before = rawget(change[1], change[2])
    rawset(change[1], change[2], change[3])
    change[3] = before
  end
  for _, change in ipairs(changes) do
    swap(change)
  end
  return setmetatable({}, {
    __close = function()
      for i = #changes, 1, -1 do
        swap(changes[i])
      end
    end,
  })
end

---The recipe's own outputs must not be replaced with injected bursts, so it writes nothing.
---@param stream userdata
---@param args string[]
---@param finish fun(found: table)
---@return table[]
local function changes_for(stream, args, finish)
  local globals, _, classes = sandbox.globals(), declare.all()
  local function ignore() end
  local function open()
    return stream
  end
  local function write(value)
    return recipe.is_candidates(value) and finish(value)
  end
  local changes = { { ws, "open", open }, { _G, "arg", args }, { globals, "arg", args }, { globals, "print", ignore } }
  for _, class in pairs(classes) do
    for _, name in ipairs(WRITERS) do
      changes[#changes + 1] = class.methods[name] and { class.methods, name, name == "save" and write or ignore }
    end
  end
  return changes
end

---The candidates that the recipe returns or first saves, or that the function which it returns gives.
---@param path string
---@param words string[] its options
---@param stream userdata what `ws.open` gives it
---@return any
function recipe.run(path, words, stream)
  local chunk, fault = sandbox.globals().loadfile(path, "t")
  if not chunk then
    check.fail("%s", fault)
  elseif sandbox.globals() == _G then
    watch.keep_code(path)
  end
  local args, saved = { [0] = path, table.unpack(words) }, nil
  lists.append(args, lists.map(streams.state(stream).steps[1].files, "path"))
  local _ <close> = override(changes_for(stream, args, function(found)
    saved = saved or found
    error(saved)
  end))
  local ok, result = pcall(chunk --[[@as function]], table.unpack(args))
  if not (ok or saved) then
    error(result, 0)
  end
  return saved or type(result) == "function" and result(stream) or result
end

return recipe
