-- The default cleaning strategy, which `:clean` runs.
--
-- To change it, save it with `whistler recipes clean > mine.lua`, and give `--strategy mine.lua` to a command or
-- `{strategy = "mine.lua"}` to `:clean`. Any stage may be a step, your own kernels included.

---@param obs any a stream
---@param opt table the options of `:clean`
return function(obs, opt)
  obs = obs:normalise { window_s = opt.window_s }
  if opt.channels then
    obs = obs:mask_outliers { threshold = opt.threshold }
  end
  if opt.undispersed then
    obs = obs:blank_spikes()
  end
  if opt.undispersed and opt.common then
    obs = obs:remove_zero_dm()
  end
  return obs
end
