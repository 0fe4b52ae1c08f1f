-- Cleaning.
local c = require "ws.c.search"
local declare = require "ws.declare"
local streams = require "ws.stream"

local clean = streams.stage("clean", function(input, step)
  return streams.derive(input, step, c.clean)
end)

declare.define {
  name = "stream:clean",
  help = "Bring each channel to zero mean and unit variance, and remove interference. Masked samples read as 0.",
  options = {
    {
      "threshold",
      "number",
      default = 4,
      above = 0,
      help = "robust sigma by which a channel's statistics must stand out to be masked",
    },
    { "window_s", "number", default = c.CLEAN_WINDOW_S, above = 0, help = "time over which statistics are taken" },
    { "channels", "boolean", default = true, help = "mask channels automatically, window by window" },
    { "undispersed", "boolean", default = true, help = "remove signals with no dispersion, where detected" },
    {
      "common",
      "boolean",
      help = "of those, remove the lasting ones too, such as hum. `:periodic` and `:fold` do so only if this is "
        .. "given, for it also removes slow pulsars of low DM",
    },
  },
  returns = "stream",
  example = "obs:clean{threshold = 5}",
  run = function(stream, opt)
    if not streams.values(stream).dm then
      streams.need_channels(stream, "stream:clean")
    end
    opt.stage, opt.threshold, opt.window_s = "clean", opt.threshold + 0.0, opt.window_s + 0.0
    return clean(stream, opt)
  end,
}
