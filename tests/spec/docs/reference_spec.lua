local declare = require "ws.declare"
local fixtures = require "support.fixtures"
local lists = require "ws.lists"
local support = require "support"

local function generate(script)
  local result = support.run { script }
  assert.equal("", result.stderr)
  return result.stdout
end

describe("the declarations", function()
  it("match docs/reference.md (if not, run `make docs`)", function()
    assert.is_true(generate "scripts/reference.lua" == support.read "docs/reference.md")
  end)

  it("give editor annotations that are Lua, and name every function", function()
    local env = {}
    local text = generate "scripts/annotations.lua"
    assert(load(text, "=annotations", "t", env))()
    assert.same(select(2, declare.members(ws)), lists.sorted_names(env.ws))
    assert.matches("---@field from_s? number", text, 1, true)
  end)

  it("explain every function, argument and option, with an example", function()
    for title, declaration in pairs((declare.all())) do
      assert.matches("%w.*%.$", declaration.help, title)
      assert.is_string(declaration.example, title)
      for _, list in ipairs { declaration.args, declaration.options } do
        for _, parameter in ipairs(list) do
          assert.is_string(parameter.help, title .. ", " .. parameter[1])
        end
      end
    end
  end)
end)

describe("the example of", function()
  local SETUP = [[
    obs, volts = ws.open "beam.fil", ws.open "volts.dada"
    plan = ws.dm_plan(obs, {min_dm = 250, max_dm = 350})
    found = obs:clean():dedisperse(plan):pulses()
    local given = {obs = obs, plan = plan, found = found}
    local declare, lists = require "ws.declare", require "ws.lists"
    for _, title in ipairs(lists.sorted_names((declare.all()))) do -- an example may declare more
      local declaration = declare.find(title)
      local example = load("return " .. declaration.example, "=" .. title) or load(declaration.example, "=" .. title)
      obs, plan, found = given.obs, given.plan, given.found
      local worked, fault = pcall(example)
      io.stderr:write(title, ": ", worked and "ran" or tostring(fault), "\n")
    end]]
  local report

  setup(function()
    local folder = support.tmpdir()
    fixtures.observation { path = folder .. "/beam.fil", nsamp = 4000, bursts = { { time_s = 2.1 } } }
    assert(os.rename(support.simulate("volts.dada", { "--nsamples", 1 << 19 }), folder .. "/volts.dada"))
    report = support.run({ "--quiet", "-e", SETUP, cwd = folder }).stderr
  end)

  for _, title in ipairs(lists.sorted_names((declare.all()))) do
    it(title .. " runs", function()
      assert.equal("ran", ("\n" .. report):match("\n" .. title:gsub("%p", "%%%0") .. ": ([^\n]*)") or report)
    end)
  end
end)
