-- What every process has without being sent it: the modules of Lua, of whistler and of C, and their functions.
local library = {}

local STANDARD = " coroutine debug io math os package string table utf8 "
local BASIC = "assert collectgarbage dofile error getmetatable help ipairs load loadfile next pairs pcall print "
  .. "rawequal rawget rawlen rawset require select setmetatable tonumber tostring type warn xpcall"

---The module and the field, which is "" for the module itself.
---@type table<any, string[]>
library.names = { [io.stdout] = { "io", "stdout" }, [io.stderr] = { "io", "stderr" } }

local indexed = { _G = true }

---@param value any
---@return boolean
local function is_built_in_function(value)
  local source = type(value) == "function" and debug.getinfo(value, "S").source or ""
  return source == "=[C]" or source:find "^=whistler/ws/" ~= nil
end

---Of several names, the first in the alphabet wins, so that a function has the same one in every run.
---@param value any
---@param module string
---@param field string
local function add(value, module, field)
  local known = library.names[value]
  if not known or module < known[1] or module == known[1] and field < known[2] then
    library.names[value] = { module, field }
  end
end

---@param name string
---@return boolean
function library.is_shared(name)
  return name == "_G"
    or name == "ws"
    or name:find "^ws%.c%." ~= nil
    or package.preload[name] ~= nil
    or STANDARD:find(" " .. name .. " ", 1, true) ~= nil
    or package.searchpath(name, package.cpath) ~= nil
end

---Takes in the modules that were loaded since the last call.
function library.refresh()
  for name, module in pairs(package.loaded) do
    if not indexed[name] and type(module) ~= "boolean" and library.is_shared(name) then
      add(module, name, "")
      for field, value in next, type(module) == "table" and name ~= "ws" and module or {} do
        if type(field) == "string" and is_built_in_function(value) then
          add(value, name, field)
        end
      end
    end
    indexed[name] = true
  end
end

for name in BASIC:gmatch "%S+" do
  if is_built_in_function(rawget(_G, name)) then
    add(_G[name], "_G", name)
  end
end
add(_G, "_G", "")
library.refresh()

return library
