-- Cleaning: its steps, and the strategy that joins them.
local c = require "ws.c.rfi"
local check = require "ws.check"
local declare = require "ws.declare"
local files = require "ws.files"
local lists = require "ws.lists"
local streams = require "ws.stream"

local MOST_STRATEGY_BYTES = 1 << 20
local THRESHOLD = { "threshold", "number", default = 4, above = 0 }
THRESHOLD.help = "robust sigma by which a channel's statistics must stand out to be masked"
local WINDOW = { "window_s", "number", default = c.WINDOW_S, above = 0 }
WINDOW.help = "least time over which statistics are taken; a search or fold for slower signals takes longer"

---Declares a method that adds a step of its own name, with its options as floats.
---@param name string
---@param make fun(input: userdata, step: table): userdata
---@param declaration table
local function define(name, make, declaration)
  streams.stage(name, make)
  declaration.name, declaration.returns = "stream:" .. name, "stream"
  declaration.args = {}
  declaration.run = declaration.run or function(stream, opt)
    return make(stream, opt or {})
  end
  declare.define(declaration)
end

---@param name string
---@param input userdata
---@param step table
local function begin(name, input, step)
  if not streams.values(input).dm then
    streams.need_channels(input, "stream:" .. name)
  end
  step.stage = name
  step.threshold, step.window_s = step.threshold and step.threshold + 0.0, step.window_s and step.window_s + 0.0
end

---@param name string
---@param declaration table
local function define_step(name, declaration)
  define(name, function(input, step)
    begin(name, input, step)
    local before = streams.state(input).cleaning or { window_s = c.WINDOW_S }
    local cleaning = { window_s = step.window_s or before.window_s }
    cleaning.has_zero_dm = name == "blank_spikes" or name ~= "remove_zero_dm" and before.has_zero_dm or false
    return streams.derive(input, step, c[name], { cleaning = cleaning })
  end, declaration)
end

define_step("normalise", {
  help = "Bring each channel to zero mean and unit variance, window by window, and mask dead data. The other "
    .. "steps of cleaning, searches and folds do this themselves if it has not been done.",
  options = { WINDOW },
  example = "obs:normalise{window_s = 4}",
})

define_step("mask_outliers", {
  help = "Mask the channels, or stretches of them, whose statistics stand out from the rest of the band.",
  options = { THRESHOLD },
  example = "obs:mask_outliers{threshold = 5}",
})

define_step("blank_spikes", {
  help = "Blank the spectra in which a spike fills the band, if its DM is surely below any known pulsar's.",
  example = "obs:blank_spikes()",
})

define_step("remove_zero_dm", {
  help = "Blank spikes, packets and radar, and subtract lasting zero-DM signals in all or part of the band, such as "
    .. "hum or a changing gain. That also removes a pulsar whose sweep is shorter than its pulse.",
  example = "obs:clean():remove_zero_dm()",
})

---@param strategy? {name: string, text: string} the default if nil
---@return fun(obs: userdata, opt: table): any
local function load_strategy(strategy)
  if not strategy then
    return assert(load(require("ws.c.embedded")["strategies/clean.lua"], "=whistler/strategies/clean.lua"))()
  end
  local chunk, fault = require("ws.record.sandbox").load_file_text(strategy.text, strategy.name)
  local run = (chunk or require("ws.errors").raise_syntax(fault, strategy.name))()
  if type(run) ~= "function" then
    check.fail("%s: a strategy must return a function(obs, opt); `whistler recipes clean` prints one", strategy.name)
  end
  return run
end

---A strategy is one step of a stream's description, however many stages it makes.
---@param input userdata
---@param step table
---@return userdata
local function clean(input, step)
  begin("clean", input, step)
  local cleaned = load_strategy(step.strategy)(input, lists.copy(step))
  if not check.is(cleaned, "stream") or streams.state(cleaned).plan ~= streams.state(input).plan then
    check.fail("%s: a strategy's function must return a stream, and not dedisperse it", step.strategy.name)
  end
  local made = streams.state(cleaned)
  local cleaning = made.cleaning and lists.copy(made.cleaning)
  if cleaning and step.common == false then
    cleaning.has_zero_dm = false
  end
  local stream = streams.derive(input, step, function()
    return streams.copy(cleaned)
  end, { cleaning = cleaning })
  streams.state(stream).inputs = made.inputs
  return stream
end

define("clean", clean, {
  help = "Bring each channel to zero mean and unit variance, and remove interference. Masked samples read as 0.",
  options = {
    THRESHOLD,
    WINDOW,
    { "channels", "boolean", default = true, help = "mask channels automatically, window by window" },
    { "undispersed", "boolean", default = true, help = "blank spikes that have no dispersion" },
    {
      "common",
      "boolean",
      help = "also subtract lasting zero-DM signals, such as hum, and with them slow pulsars of low DM. Unless "
        .. "this is given, only `:pulses` does so",
    },
    { "strategy", "path", help = "a Lua file of other steps; `whistler recipes clean` prints the default" },
  },
  example = "obs:clean{threshold = 5}",
  run = function(stream, opt)
    local path = opt.strategy
    opt.strategy = path and { name = files.base_name(path), text = files.read_text(path, MOST_STRATEGY_BYTES) }
    local cleaned = clean(stream, opt)
    streams.state(cleaned).inputs = lists.append({ path and files.identity(path).path }, streams.state(cleaned).inputs)
    return cleaned
  end,
})
