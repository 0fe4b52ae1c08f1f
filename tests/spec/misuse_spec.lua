-- Every declared function, given each kind of wrong value in each place, answers or refuses in its own words.
local support = require "support"

local SWEEP = [=[
  local check, declare = require "ws.check", require "ws.declare"
  local obs = ws.open "beam.fil"
  local rows = ws.table{dm = {1, 2}, snr = {8, 9}}
  local plan = ws.dm_plan(obs, {max_dm = 5})
  local found = obs:dedisperse(plan):pulses()
  local SELF = {stream = obs, table = rows, plan = plan, candidates = found}
  local bright = ws.open "burst.fil"
  if arg[1]:find "plot" then
    SELF.array, SELF.bandpass = ws.zeros {3, 4}, obs:bandpass()
    SELF.burst = ws.burst(bright, {time_s = 0.2, dm = 50})
  end
  local VALID = {obs, rows, plan, "dm", 1, {dm = {1, 2}}, function() return {} end}
  local JUNK = {0/0, 1/0, -1, 0, 1e-300, 1e300, 2^31, math.mininteger, math.maxinteger, "", "%", "\0", false, {}, {{}},
    {0/0}, {1e300}, {-1}, {"dm", 1}, {[true] = 1}, {dm = {}}, {dm = print}, print, obs, rows, ws.table{}, io.stdout}

  local BETTER = {plot = {"a.png"}, report = {"a.html"}, ["ws.burst"] = {bright, {time_s = 0.2, dm = 50}}}
  BETTER["ws.coincide"] = {{found, bright:dedisperse(50):pulses()}}

  local function valid(parameter)
    for _, value in ipairs(VALID) do
      if check.has_type(parameter, value) then return value end
    end
  end

  local function try(declaration, at, option, junk)
    local args, options = {}, {}
    for i, parameter in ipairs(declaration.args) do args[i] = valid(parameter) end
    for _, parameter in ipairs(declaration.options or {}) do
      options[parameter[1]] = parameter.required and valid(parameter) or nil
    end
    for pattern, given in pairs(BETTER) do
      if declaration.title:find(pattern) then table.move(given, 1, #given, 1, args) end
    end
    options.dpi = declaration.title:find "plot" and 30 or nil
    args[#declaration.args + 1] = declaration.options and options
    if option then options[option] = junk else args[at] = junk end
    local self = declaration.class and SELF[declaration.class.name]
    self = declaration.title == "stream:pulses" and obs:dedisperse(plan) or self
    self = (declaration.title:find "coherent" or declaration.title:find "detect") and ws.open "volts.dada" or self
    local ok, result = pcall(function()
      local result
      if self then result = declaration.call(self, table.unpack(args, 1, #declaration.args + 1))
      else result = declaration.call(table.unpack(args, 1, #declaration.args + 1)) end
      return tostring(result)
    end)
    if not ok and (tostring(result):find "whistler/ws" or tostring(result):find "bad argument") then
      local given = require "ws.show".text(junk)
      io.stderr:write(("FAULT %s, %s = %s: %s\n"):format(declaration.title, option or at, given, result))
    end
  end

  for title in arg[1]:gmatch "%S+" do
    local declaration = declare.find(title)
    for _, junk in ipairs(JUNK) do
      for at = 1, #declaration.args + 1 do try(declaration, at, nil, junk) end
      for _, option in ipairs(declaration.options or {}) do try(declaration, nil, option[1], junk) end
    end
  end
  print "survived"]=]

describe("wrong values get a plain error from", function()
  local folder
  setup(function()
    folder = support.tmpdir()
    require("support.fixtures").observation { path = folder .. "/beam.fil", nchan = 16, nsamp = 512, bursts = {} }
    assert(os.rename(support.simulate("volts.dada", { "--nsamples", 4096 }), folder .. "/volts.dada"))
    local bursts = { { time_s = 0.2, dm = 50 } }
    require("support.fixtures").observation { path = folder .. "/burst.fil", nchan = 16, nsamp = 512, bursts = bursts }
  end)

  for what, titles in pairs {
    streams = "ws.open stream:slice stream:downsample stream:mask stream:read stream:save",
    searches = "ws.dm_plan stream:clean stream:dedisperse stream:pulses",
    injection = "ws.simulate stream:inject stream:injected candidates:explain",
    voltages = "stream:coherent stream:detect",
    tables = "ws.table ws.load table:save table:filter table:sort table:head table:select table:with "
      .. "table:append table:join table:group ws.coincide",
    plots = "stream:plot table:plot plan:plot candidates:plot bandpass:plot array:plot burst:plot ws.burst "
      .. "candidates:report",
    batches = "ws.group ws.claim_folder ws.job_script",
    others = "ws.define ws.params ws.help ws.show ws.note ws.warn ws.recipe ws.history ws.check_output ws.settings",
  } do
    it(what, function()
      local result = support.run { "--device", "cpu", "-e", SWEEP, "--", titles, cwd = folder }
      assert.is_nil(result.stderr:match "FAULT[^\n]*")
      assert.matches("survived\n$", result.stdout, result.stderr)
    end)
  end
end)
