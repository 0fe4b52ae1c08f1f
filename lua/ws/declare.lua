-- One declaration for each function, method and class. It feeds checking, help, completion, flags, editor
-- annotations and the reference manual.
--
--   declare.define {
--     name = "stream:save",            -- a method; a bare name such as "open" becomes ws.open
--     help = "One sentence. Then more, if needed.",
--     args = { { "path", "path", help = "where to write" } },       -- after self; may be `optional`
--     options = { { "nbits", "integer", default = 8, min = 1, help = "bits a sample" } }, -- or `required`
--     returns = "stream",
--     example = 'obs:save("copy.fil", {nbits = 8})',
--     run = function(self, path, opt) end,   -- gets checked values; `opt` is a fresh table with defaults
--   }
--
-- Types: number (finite), integer, string, path, boolean, function, list, record (a plain Lua table), any, a
-- class's name (stream, plan, table, candidates, array), "T[]", "A|B", or a list of allowed words. Numbers take
-- the limits min, max, above and below. An optional argument may be left out before the options.
--
-- The tests run every example, in an empty folder, with `obs` (a short filterbank, also there as "beam.fil"),
-- `plan`, `found` and `volts` (recorded voltages) defined.
--
-- Any module may add methods to any class without loading it. A module that declares something has one line in
-- init.lua, and is loaded when a name is first missed. While it loads, it must not look up `ws.x` or a method:
-- it requires the module that has them. Raise errors with check.fail.
local check = require "ws.check"
local lists = require "ws.lists"
local suggest = require "ws.suggest"

---@class ws.Declaration
---@field name string
---@field help string
---@field args? ws.Parameter[]
---@field options? ws.Parameter[]
---@field variadic? boolean further arguments are passed on unchecked
---@field returns? string
---@field example? string
---@field run function
---@field title? string "ws.open" or "stream:save"; set by define
---@field class? ws.Class set by define
---@field call? function the checked function; set by define
---@field around? ws.Around set by define

---@alias ws.Around fun(declaration: ws.Declaration, ...: any): ... is called in place of `run`, which it calls

---@class ws.Field: ws.Parameter
---@field get? fun(self: any): any needed unless the class has `values`

---@class ws.ClassDeclaration
---@field name string
---@field help string
---@field parent? string a class whose methods and fields it also has
---@field fields? ws.Field[] read as `object.name`
---@field values? fun(self: any): table holds the fields that have no `get`, by name
---@field index? fun(self: any, key: any): any tried for other keys; nil for a string key is an error
---@field keys? fun(self: any): string[] the names that `index` knows, for completion and hints

---@class ws.Class
---@field name string
---@field help? string
---@field parent? ws.Class
---@field methods table<string, function>
---@field fields ws.Field[]
---@field field_named table<string, ws.Field>
---@field has_index? boolean
---@field keys? fun(self: any): string[]

local declare = {}

---@type ws.Declaration[] those made with ws.define, which workers are sent
declare.by_user = {}

local library = {}
local unloaded = {} ---@type string[]
local classes = {} ---@type table<string, ws.Class>
local by_title = {} ---@type table<string, ws.Declaration>
local by_function = {} ---@type table<function, ws.Declaration>
local choose_around ---@type (fun(declaration: ws.Declaration): ws.Around?)?

---@return boolean loaded false once every module is
local function load_next()
  local module = unloaded[1]
  if module then
    require(module)
    if unloaded[1] == module then
      table.remove(unloaded, 1)
    end
  end
  return module ~= nil
end

local function load_all()
  repeat
  until not load_next()
end

---Loads the library's modules in turn until one of them sets `registry[key]`, and returns that.
---@param registry table
---@param key any
---@return any
function declare.load_until(registry, key)
  while registry[key] == nil and load_next() do
  end
  return registry[key]
end

---@param name string
---@return ws.Class
local function class_named(name)
  classes[name] = classes[name] or { name = name, methods = {}, fields = {}, field_named = {} }
  return classes[name]
end

---Without `args`, the parameters of `run` itself are taken, unchecked.
---@param declaration ws.Declaration
---@return ws.Parameter[]
local function implied_args(declaration)
  local args = {}
  local last = debug.getinfo(declaration.run, "u").nparams - (declaration.options and 1 or 0)
  for i = declaration.class and 2 or 1, last do
    args[#args + 1] = { debug.getlocal(declaration.run, i), "any", optional = true }
  end
  return args
end

---@param declaration ws.Declaration
---@return function checked
function declare.define(declaration)
  local class_name, name = declaration.name:match "^(.+):(.+)$"
  declaration.class = class_name and class_named(class_name)
  declaration.title = class_name and declaration.name or "ws." .. declaration.name
  declaration.options = declaration.options and declaration.options[1] and declaration.options
  declaration.args = declaration.args or implied_args(declaration)
  declaration.around = choose_around and choose_around(declaration)
  local d = declaration
  local checked = check.checker(d, d.title, class_name, d.args, d.options, d.variadic)
  local function call(...)
    if declaration.around then
      return declaration.around(declaration, checked(...))
    end
    return declaration.run(checked(...))
  end
  declaration.call = call
  by_title[declaration.title], by_function[call] = declaration, declaration
  if declaration.class then
    declaration.class.methods[name] = call
  else
    library[declaration.name] = call
  end
  return call
end

---Lets another module see the calls of whichever functions it chooses, of those declared so far and later.
---@param choose fun(declaration: ws.Declaration): ws.Around?
function declare.intercept(choose)
  choose_around = choose
  for _, declaration in pairs(by_title) do
    declaration.around = choose(declaration)
  end
end

---@param class ws.Class?
---@param key any
---@return function? method
---@return ws.Field? field
function declare.member(class, key)
  while class and not (class.methods[key] or class.field_named[key]) do
    class = class.parent
  end
  return class and class.methods[key], class and class.field_named[key]
end

---The methods and the fields of `ws` or of one of our objects, each sorted. Nothing for other values.
---@param value any
---@param class? ws.Class to ask about when there is no value
---@return string[]? methods
---@return string[]? fields
function declare.members(value, class)
  class = check.class_of(value) or class
  if not class and not rawequal(value, library) then
    return nil, nil
  end
  load_all()
  if not class then
    return {}, lists.sorted_names(library)
  end
  local methods, fields = {}, lists.places(value and class.keys and class.keys(value) or {})
  while class do
    lists.merge(methods, class.methods)
    lists.merge(fields, class.field_named)
    class = class.parent
  end
  return lists.sorted_names(methods), lists.sorted_names(fields)
end

---@param value any
---@param title string
---@param key string
local function fail_unknown(value, title, key)
  local methods, fields = declare.members(value)
  ---@cast methods -?
  ---@cast fields -?
  for _, field in ipairs((check.class_of(value) or {}).fields or {}) do
    local inner = field[2] ~= check.class_of(value).name and classes[field[2]]
    if inner and inner.field_named[key] then
      check.fail("%s has no '%s'; did you mean '%s.%s'?", title, key, field[1], key)
    end
  end
  if not rawequal(value, library) and by_title["ws." .. tostring(key)] then
    check.fail("%s has no '%s'; it is a function, as in ws.%s(x, ...)", title, key, key)
  end
  check.fail("%s has no '%s'%s", title, key, suggest.hint(key, lists.append(methods, fields)))
end

---Declares a type, and returns the metatable for its objects, to which the caller adds __tostring, __len and
---the like. For a userdata it is the one that C registered as "ws.NAME".
---@param declaration ws.ClassDeclaration
---@return table metatable
function declare.class(declaration)
  local class, index = class_named(declaration.name), declaration.index
  class.help, class.keys, class.fields = declaration.help, declaration.keys, declaration.fields or {}
  class.has_index = index ~= nil
  class.parent = declaration.parent and class_named(declaration.parent)
  for _, field in ipairs(class.fields) do
    class.field_named[field[1]] = field
    field.get = field.get or function(self)
      return declaration.values(self)[field[1]]
    end
  end

  local registry, name = debug.getregistry(), "ws." .. class.name
  local metatable = registry[name] or { __name = name }
  registry[name], metatable.__class = metatable, class
  local methods, field_named = class.methods, class.field_named
  function metatable.__index(self, key)
    if methods[key] and not field_named[key] then
      return methods[key]
    end
    repeat
      local method, field = declare.member(class, key)
      if field then
        return field.get(self)
      end
      local value = method or index and index(self, key)
      if value ~= nil or type(key) ~= "string" then
        return value
      end
    until not load_next()
    fail_unknown(self, "this " .. class.name:gsub("s$", "s table"), key)
  end

  return metatable
end

---Declares a class whose objects are empty tables that cannot be changed, and go to other processes as their states.
---A field without `get` is one of the state's `values`.
---@param declaration ws.ClassDeclaration
---@return table metatable
---@return table<table, any> states by object
---@return fun(state: table): table new
function declare.sealed_class(declaration)
  local states, metatable = setmetatable({}, { __mode = "k" }), declare.class(declaration)
  local function new(state)
    local object = setmetatable({}, metatable)
    states[object] = state
    return object
  end
  function declaration.values(object)
    return states[object].values
  end

  function metatable.__newindex()
    check.fail("this %s cannot be changed", declaration.name)
  end

  function metatable.__pack(object)
    return states[object]
  end

  metatable.__unpack = new
  return metatable, states, new
end

---@param name string a class's
---@return table? metatable
function declare.metatable_of(name)
  local registry = debug.getregistry()
  while not (registry["ws." .. name] or {}).__class and load_next() do
  end
  return registry["ws." .. name]
end

---Nil unless it is a checked function. Loads nothing.
---@param f function
---@return string?
function declare.title_of(f)
  return by_function[f] and by_function[f].title
end

---Returns the `ws` table, which loads these modules as it needs them.
---@param modules string[]
---@return table
function declare.library(modules)
  unloaded = modules
  return setmetatable(library, {
    __tostring = function()
      return "the ws library; help() lists its functions"
    end,
    __index = function(_, key)
      while rawget(library, key) == nil and load_next() do
      end
      if rawget(library, key) == nil and type(key) == "string" then
        fail_unknown(library, "ws", key)
      end
      return rawget(library, key)
    end,
  })
end

---The declaration of a checked function, or of a title such as "ws.open" or "stream:save".
---@param what function|string
---@return ws.Declaration?
function declare.find(what)
  while not (by_function[what] or by_title[what]) and load_next() do
  end
  return by_function[what] or by_title[what]
end

---One of another function's options, to be declared again.
---@param title string
---@param name string
---@return ws.Parameter?
function declare.option(title, name)
  return lists.find((declare.find(title) or {}).options or {}, function(option) return option[1] == name end)
end

---Every declaration by title, and every class by name.
---@return table<string, ws.Declaration>
---@return table<string, ws.Class>
function declare.all()
  load_all()
  return by_title, classes
end

return declare
